site_name: Feedline
hooks: [tools/site_pages.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, framework]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Data:
      - your-data.md
      - sources.md
      - importers.md
      - tables.md
      - containers.md
      - any-example.md
  - Pipelines and training:
      - configs.md
      - augmentations.md
      - pixels.md
      - padding.md
      - launching.md
      - training.md
      - performance.md
  - Tasks:
      - detection.md
      - oriented-boxes.md
      - segmentation.md
      - pose.md
      - rasters.md
      - lidar.md
      - audio.md
      - od-api.md
      - parity.md
  - Extending:
      - plugins.md
      - field-kinds.md
      - recipes.md
      - testing.md
      - architecture.md
      - contributing.md
  - Look-up:
      - glossary.md
      - changelog.md
      - Config reference: reference.md
      - api/pipelines.md
      - api/plugins.md
      - api/fields.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [framework]
          options:
            docstring_style: null
            filters: ["!^_", "^__(call|getitem|len)__$"]
            heading_level: 3
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

site_name: Feedline
hooks: [tools/site_pages.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, framework]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides: [data.md, configs.md, sampling.md, augmentations.md, pixels.md, padding.md, launching.md, training.md]
  - Tasks: [detection.md, segmentation.md, pose.md, lidar.md, audio.md]
  - Coming from: [coming-from.md, od-api.md, other-readers.md]
  - Extending: [plugins.md, sources.md, field-kinds.md, testing.md]
  - Background: [performance.md, parity.md, architecture.md, contributing.md, changelog.md]
  - Reference:
      - glossary.md
      - reference/keys.md
      - reference/commands.md
      - reference/source/index.md
      - reference/importer/index.md
      - reference/sampler/index.md
      - reference/format/index.md
      - reference/field/index.md
      - reference/augmentation/index.md
      - reference/padding/index.md
      - reference/target/index.md
      - reference/model/index.md
      - reference/metric/index.md
      - api/pipelines.md
      - api/plugins.md
      - api/fields.md

not_in_nav: /reference/*/*.md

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

per_instance:
  keep_source: true
crop_instance:
  mode: tight

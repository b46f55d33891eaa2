flip:
  p: 0.5
keep_aspect:
  min_size: 600
  view: all

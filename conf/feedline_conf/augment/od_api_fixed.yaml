flip:
  p: 0.5
resize:
  mode: stretch
  view: all

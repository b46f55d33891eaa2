normalize: {}
heatmaps:
  stride: 4
  sigma: 2

normalize:
  mean: 127.5
  std: 127.5
heatmaps:
  name: mars_heatmaps
  size: 64
  sigma: [1.5, 2, 2, 3, 3, 3, 3]
  rounded: true
  half_pixel: false
  area_scaling: false
  background: false

# @package _global_
target:
  normalize:
    mean: 128
    std: 1
  heatmaps:
    size: 64
    stacks: 4
    sigma: 1.2739827004320285  # a full width at half maximum of 3 cells
    half_pixel: false
    masked: false

omit: [keypoints, keypoints_visibility, keypoints_weights]

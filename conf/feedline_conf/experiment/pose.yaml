# @package _global_
# Top-down pose with the data's own keypoints. Their names in the label map say which are left and right.
defaults:
  - override /format: od_api
  - override /augment: pose
  - override /target: heatmaps
  - override /model: pose

format:
  keypoints: true
image_size: [256, 256]

# @package _global_
# Oriented boxes, as from Ultralytics' oriented lines and CVAT's rotated boxes, with any turn and scale jitter.
defaults:
  - override /format: od_api_oriented
  - override /augment: oriented_detection
  - override /padding: fixed
  - override /target: oriented_centers
  - override /model: oriented_centers

image_size: [512, 512]

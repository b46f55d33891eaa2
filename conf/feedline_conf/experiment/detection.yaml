# @package _global_
# Boxes from Object Detection API records, with a flip and scale jitter.
defaults:
  - override /format: od_api
  - override /augment: detection
  - override /padding: fixed
  - override /target: normalize
  - override /model: box_cells

image_size: [640, 640]

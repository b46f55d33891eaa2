# @package _global_
# Centre heatmaps, offsets and sizes, from Object Detection API records.
defaults:
  - override /format: od_api
  - override /augment: detection
  - override /padding: fixed
  - override /target: centernet
  - override /model: centernet

image_size: [512, 512]

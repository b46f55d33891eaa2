# @package _global_
# The features and labels of the TensorFlow Object Detection API, with its resizing.
defaults:
  - override /format: od_api_full
  - override /augment: od_api
  - override /padding: fixed
  - override /target: od_api
  - override /model: od_api_cells

image_size: [1024, 1024]
batch_size: 4
pixels:
  sampling: tf1
  antialias: false

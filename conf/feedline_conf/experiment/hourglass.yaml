# @package _global_
# The stacked-hourglass car keypoint reader. `image_size=[256,256]` is its resizing variant.
defaults:
  - override /format: hourglass
  - override /augment: hourglass
  - override /target: hourglass
  - override /model: pose

pixels:
  sampling: tf1
  antialias: false

# @package _global_
# MARS's training reader: an augmented crop of each animal, with heatmaps.
defaults:
  - override /format: mars
  - override /augment: mars_train
  - override /target: mars_train
  - override /model: pose

image_size: [256, 256]

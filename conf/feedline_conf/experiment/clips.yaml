# @package _global_
# One class for each video clip. All its frames share one crop and one flip.
defaults:
  - override /format: clips
  - override /augment: clips
  - override /target: normalize
  - override /model: classifier

image_size: [112, 112]

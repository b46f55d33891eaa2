# @package _global_
# One class for each image, from ImageNet-style records, with a random resized crop and a flip.
defaults:
  - override /format: classification
  - override /augment: classification
  - override /target: normalize
  - override /model: classifier

image_size: [224, 224]

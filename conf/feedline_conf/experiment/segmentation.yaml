# @package _global_
# A class for each pixel, from DeepLab records or masks beside images, with a flip, scale jitter and a crop.
defaults:
  - override /format: deeplab
  - override /augment: segmentation
  - override /target: normalize
  - override /model: pixel_classes

image_size: [512, 512]

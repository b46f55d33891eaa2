# @package _global_
# DINO's ten crops of each picture, for learning without labels.
defaults:
  - override /format: images
  - override /augment: dino
  - override /model: self_distillation

image_size: [224, 224]
target:
  normalize: {field: "image*"}

# @package _global_
# timm's recipe for DeiT: RandAugment, erasing, MixUp or CutMix, and smoothed soft labels with a column for each class.
defaults:
  - override /format: classification
  - override /augment: deit
  - override /target: deit
  - override /model: classifier

image_size: [224, 224]
pixels:
  fill: [124, 116, 104]
  eval_filter: bicubic

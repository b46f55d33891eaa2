# @package _global_
# Boxes, each with its mask at 28 × 28, from Object Detection API records.
defaults:
  - override /format: od_api_masks
  - override /augment: detection
  - override /padding: fixed
  - override /target: box_masks
  - override /model: box_masks

image_size: [640, 640]

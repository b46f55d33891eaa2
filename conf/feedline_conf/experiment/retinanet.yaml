# @package _global_
# Anchor targets on five levels, from Object Detection API records.
defaults:
  - override /format: od_api
  - override /augment: detection
  - override /padding: fixed
  - override /target: anchors
  - override /model: retinanet

image_size: [640, 640]

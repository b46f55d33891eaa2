# @package _global_
# Ultralytics' default input for detection: mosaic, HSV and a flip, with values from 0 to 1 and class ids from 0.
defaults:
  - override /format: od_api
  - override /augment: yolo
  - override /padding: fixed
  - override /target: yolo
  - override /model: box_distances

image_size: [640, 640]
pixels:
  fill: [114, 114, 114]
  antialias: false

# @package _global_
# Luminoth's records and tensors, with its resizing onto a fixed canvas.
defaults:
  - override /format: luminoth
  - override /augment: luminoth
  - override /padding: fixed
  - override /target: luminoth
  - override /model: luminoth_cells

image_size: [1024, 1024]
batch_size: 4
pixels:
  sampling: tf1
  antialias: false

# @package _global_
# Waymo's points, front camera and labels, as Lingvo's extractors give them.
defaults:
  - override /format: waymo
  - override /augment: world
  - override /padding: waymo
  - override /target: lingvo_outputs
  - override /model: point_cells

batch_size: 4

# @package _global_
# KITTI's points, image, calibration and labels, as Lingvo's extractors give them.
defaults:
  - override /format: kitti
  - override /augment: world
  - override /padding: kitti
  - override /target: lingvo_outputs
  - override /model: point_cells

batch_size: 4

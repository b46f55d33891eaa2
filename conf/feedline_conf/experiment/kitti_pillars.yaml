# @package _global_
# KITTI's points as pillars, with bird's-eye centre heatmaps.
defaults:
  - override /format: kitti_lidar
  - override /augment: world
  - override /padding: kitti
  - override /target: pillars
  - override /model: pillar_centers

batch_size: 4
augment:
  keep_in_camera: {}  # only what the camera sees is labelled

# @package _global_
# Top-down human pose from Object Detection API records. `target=simcc` and `target=coordinates` replace the heatmaps.
defaults:
  - override /format: od_api
  - override /augment: coco_pose
  - override /target: heatmaps
  - override /model: pose

format:
  skeleton: coco
image_size: [256, 192]

# @package _global_
# MARS's evaluation reader: a crop of each animal, with labels on the whole image. `augment=mars_tight` letterboxes.
defaults:
  - override /format: mars
  - override /augment: mars_loose
  - override /target: mars_eval

mode: eval
image_size: [256, 256]

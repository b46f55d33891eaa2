# @package _global_
augment:
  per_instance:
    keep_source: true
  crop_instance:
    mode: loose
    pad: 0.65

pixels:  # as `tf.image.crop_and_resize` samples
  sampling: aligned_corners
  antialias: false

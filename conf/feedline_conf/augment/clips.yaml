sample_frames:
  count: 4
random_resized_crop:
  only: train
  scale: [0.08, 1.0]
center_crop:
  only: eval
  fraction: 0.875
flip:
  p: 0.5

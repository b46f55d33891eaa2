per_instance:
  min_keypoints: 1
frame_instance:
  margin: 1.25
  scale: [0.65, 1.35]
  shift: 0.16
  shift_p: 0.3
  degrees: 60
  rotate_p: 0.6
flip:
  p: 0.5

flip:
  p: 0.5
class_crop:
  scale: [0.5, 2.0]
  max_share: 0.75

flip:
  p: 0.5
scale_jitter:
  scale: [0.5, 2.0]

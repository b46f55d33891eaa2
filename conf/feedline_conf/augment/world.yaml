rotate_world:
  degrees: 45
flip_world:
  p: 0.5
scale_world:
  scale: [0.95, 1.05]

pillars:
  range: [0, -39.68, -3, 69.12, 39.68, 1]
  cell: 0.16
  max_pillars: 16000
  max_points: 32
bev_centers:
  range: ${..pillars.range}
  cell: 0.64
  classes: [Car, Pedestrian, Cyclist]

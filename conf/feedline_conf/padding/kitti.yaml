name: sensors
max_instances: 50
max_points: 128500
canvas: [512, 1382]
overflow: clip

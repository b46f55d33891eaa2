name: sensors
max_instances: 512
max_points: 245760
canvas: [1280, 1920]
overflow: clip

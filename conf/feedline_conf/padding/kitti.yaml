name: sensors
usual: {instances: 50, points: 128500, height: 512, width: 1382}
max_instances: null
max_points: null
canvas: null
overflow: null

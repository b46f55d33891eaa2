name: sensors
usual: {instances: 512, points: 245760, height: 1280, width: 1920}
max_instances: null
max_points: null
canvas: null
overflow: null

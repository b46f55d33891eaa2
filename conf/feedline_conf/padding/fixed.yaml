name: fixed
max_instances: 100
overflow: clip

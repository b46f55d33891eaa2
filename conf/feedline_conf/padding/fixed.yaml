name: fixed
max_instances: null
overflow: null

name: fit
overflow: null

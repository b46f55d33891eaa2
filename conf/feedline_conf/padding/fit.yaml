name: fit
overflow: clip

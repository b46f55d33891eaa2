name: buckets
by: aspect_ratio
overflow: null

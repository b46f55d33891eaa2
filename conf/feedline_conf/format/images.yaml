# Pictures without labels.
name: example
id_key: image/filename
fields:
  image: {key: image/encoded, kind: image}

normalize:
  mean: 127.5
  std: 127.5
mars_labels: {}

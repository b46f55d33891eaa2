normalize: {}
simcc:
  ratio: 2
  sigma: 6

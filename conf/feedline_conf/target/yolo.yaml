normalize: {mean: 0, std: 255}
contiguous_classes: {}

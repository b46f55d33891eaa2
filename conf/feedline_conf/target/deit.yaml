normalize: {}
one_hot: {into: classes, smoothing: 0.1, smooth_in_eval: false}

# Large scale jitter, as in Simple Copy-Paste and EfficientDet.
flip: {p: 0.5}
scale_jitter: {scale: [0.1, 2.0]}

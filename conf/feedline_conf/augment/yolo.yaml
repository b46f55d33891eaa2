# Ultralytics' defaults. Its `scale` and `translate` are the mosaic's `scale` and `shift`.
mosaic: {only: train, scale: [0.5, 1.5], center: [0, 1], shift: 0.1}
resize: {mode: centered}  # for the rows that get no mosaic
hsv: {degrees: 5.4, saturation: [0.3, 1.7], value: [0.6, 1.4]}
flip: {p: 0.5}
filter_boxes: {only: train, min_side: 2}

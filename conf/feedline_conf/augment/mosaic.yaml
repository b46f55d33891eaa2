# YOLO style. `augment.mosaic.epochs=[0,290]` switches the mosaic off for the last epochs.
mosaic: {scale: [0.5, 1.5]}
resize: {mode: letterbox}  # for the rows that get no mosaic
hue: {degrees: 5}
saturation: {factor: [0.3, 1.7]}
brightness: {factor: [0.6, 1.4]}
flip: {p: 0.5}
filter_boxes: {only: train, min_side: 2}

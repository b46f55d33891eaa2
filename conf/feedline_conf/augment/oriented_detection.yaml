# For pictures from above, in which no direction is up.
flip: {p: 0.5}
scale_jitter: {scale: [0.75, 1.5]}
rotate: {p: 0.5, degrees: 180}
filter_boxes: {only: train, field: oriented_boxes, min_side: 2, min_visible: 0.3}

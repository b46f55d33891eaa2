# For pictures that are too large to shrink.
tiles: {}
flip: {p: 0.5}

"""From a model's outputs to results in source pixels: decoding, scoring, drawing, and new images."""

"""Matrices, canvases and the region of a canvas that shows the picture."""

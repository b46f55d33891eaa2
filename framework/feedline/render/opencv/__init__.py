"""The fastest renderer: OpenCV, called from the graph once for each batch."""

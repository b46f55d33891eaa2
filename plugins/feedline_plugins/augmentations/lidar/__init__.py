"""Steps for point clouds."""

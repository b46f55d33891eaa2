"""Point clouds with their cameras and 3D boxes."""

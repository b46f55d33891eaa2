"""What the plugins for point clouds and 3D boxes share."""

"""KITTI records in the layout of Lingvo."""

"""Targets for point clouds."""

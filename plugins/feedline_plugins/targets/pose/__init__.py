"""Targets for the keypoints of one instance, each with its decoder."""

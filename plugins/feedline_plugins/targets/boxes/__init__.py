"""Targets for detectors."""

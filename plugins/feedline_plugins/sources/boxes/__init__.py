"""Annotation files of detection datasets."""

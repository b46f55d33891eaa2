"""Padding policies."""

"""The matrix: whether plugins work together."""

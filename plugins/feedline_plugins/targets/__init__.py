"""Target generators."""

"""Files that have no label, or whose folder tells it."""

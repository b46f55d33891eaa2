"""From settings and plugins to a dataset."""

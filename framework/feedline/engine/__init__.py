"""From settings to batches: `plan` at build time, and `run` at run time."""

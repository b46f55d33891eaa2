"""At run time: from a plan to batches."""

"""Files that hold many records."""

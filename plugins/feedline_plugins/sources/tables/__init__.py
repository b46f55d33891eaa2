"""Labels in a table beside the files."""

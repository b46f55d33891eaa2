"""What is kept of the data: the index of its records, and local copies of remote files."""

"""Finding files, their splits, and the source that reads them."""

"""Record files: finding, indexing, reading and writing them."""

"""Sources: containers of records, and importers of labelled files, which are read in place or converted."""

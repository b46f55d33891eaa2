"""Sources: the containers that records are read from."""

"""The contract of a source, and opening the data that a config names."""

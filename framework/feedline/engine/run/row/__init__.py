"""The work on one row, traced once."""

"""Steps that put several pictures into one row."""

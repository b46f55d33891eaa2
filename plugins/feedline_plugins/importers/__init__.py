"""Importers: labelled files, read in place or by `feedline convert`."""

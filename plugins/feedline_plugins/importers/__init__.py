"""Importers for `feedline convert`."""

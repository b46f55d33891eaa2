"""Waymo Open Dataset records in the layout of Lingvo."""

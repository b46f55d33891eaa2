"""An example: typed fields with named axes, and what can be done to all of them at once."""

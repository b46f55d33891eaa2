"""Render jobs, and the two renderers that paint them: the only code that touches pixels."""

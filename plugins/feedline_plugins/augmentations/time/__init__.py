"""Steps for sound and video."""

"""Decoding and resampling: the only code that touches pixels."""

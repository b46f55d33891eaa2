"""Small tools that all layers use."""

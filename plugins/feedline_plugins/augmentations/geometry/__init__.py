"""Steps that move pixels, and the labels with them."""

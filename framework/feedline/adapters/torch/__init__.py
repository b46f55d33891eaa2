"""Batches for PyTorch. Only `feedline.torch` imports this."""

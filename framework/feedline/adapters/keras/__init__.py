"""Training, evaluating and exporting Keras models."""

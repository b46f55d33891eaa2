"""The hand-over to Keras, Estimators, JAX and PyTorch."""

"""The records of the TensorFlow Object Detection API."""

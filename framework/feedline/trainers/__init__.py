"""The hand-over to Keras and to Estimators."""

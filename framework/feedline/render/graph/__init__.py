"""The renderer made of stock TensorFlow ops. It is serialisable, so the tf.data service can run it."""

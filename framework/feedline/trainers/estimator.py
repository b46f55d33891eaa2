"""Training a model plugin as a `tf.estimator.Estimator`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.errors import ConfigError
from feedline.trainers.reference import Job


def train_estimator(job: Job) -> dict[str, Any]:
    raise ConfigError(f"Estimators ended with TensorFlow 2.15, and this is {tf.__version__}.", "trainer")

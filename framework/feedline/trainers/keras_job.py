"""Training a model plugin with Keras."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from feedline.cache import whole_file
from feedline.errors import ConfigError, under_key
from feedline.keras import fit
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Model, Tensors
from feedline.trainers.job import Job


class ModelWithLoss(keras.Model):
    """A model plugin's network under that plugin's loss."""

    def __init__(self, plugin: Model, pipe: Pipeline) -> None:
        super().__init__()
        if keras.backend.backend() != "tensorflow":
            raise ConfigError("the reference models need Keras's TensorFlow backend. Unset KERAS_BACKEND.")
        with under_key("model"):
            self.network = plugin.build(pipe)
        self._row_losses = plugin.loss
        # Keras 2 reports only a loss that it was compiled with.
        self._mean_loss = keras.metrics.Mean("loss") if keras.__version__.startswith("2.") else None
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> Tensors:
        return self.network(features, training=training)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, **_: Any
    ) -> Any:
        loss = tf.reduce_mean(self._row_losses(y, y_pred) * (1.0 if sample_weight is None else sample_weight))
        if self._mean_loss is not None:
            self._mean_loss.update_state(loss)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Keras 2 would pair labels with predictions, whose names differ."""
        return self.get_metrics_result()


def train_keras(job: Job) -> dict[str, Any]:
    """Writes the checkpoint and the weights, and returns the metrics."""
    options = job.options
    keras.utils.set_random_seed(job.pipe.settings.seed % 2**32)
    model = ModelWithLoss(job.model, job.pipe)
    compiled = {} if options.jit_compile is None else {"jit_compile": options.jit_compile}
    model.compile(keras.optimizers.Adam(options.learning_rate), **compiled)
    log = _EpochLog(job.folder / "epochs.json")
    history = fit(
        model,
        job.pipe,
        options.epochs,
        job.validation,
        steps=options.steps,
        inputs={name: name for name in model.network.input},
        checkpoint_dir=job.folder,
        checkpoint_every=options.checkpoint_every,
        callbacks=[log],
        verbose=1 if sys.stdout.isatty() else 2,
    )
    model.network.save_weights(job.folder / "model.weights.h5")
    return {**log.metrics, "counts": dict(history.counts)}


class _EpochLog(keras.callbacks.Callback):
    """Keeps each epoch's metrics on disk, so that a resumed run still has the earlier ones."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.metrics: dict[str, list[float]] = json.loads(path.read_text()) if path.exists() else {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name, value in logs.items():
            self.metrics[name] = [*self.metrics.get(name, [])[:epoch], float(value)]
        with whole_file(self._path) as partial:
            partial.write_text(json.dumps(self.metrics))

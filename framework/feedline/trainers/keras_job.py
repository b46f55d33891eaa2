"""Training a model plugin with Keras."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import keras

from feedline.cache import whole_file
from feedline.keras import fit
from feedline.trainers.job import Job
from feedline.trainers.plugin_model import ModelWithLoss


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

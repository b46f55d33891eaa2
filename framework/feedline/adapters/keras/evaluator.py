"""A model plugin's loss and metrics, in one pass over the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.adapters.keras.plugin_model import ModelWithLoss, on_jax, penalty, weights_in
from feedline.engine.run.counts import Counts
from feedline.engine.run.faults import raising_faults
from feedline.pipeline import Pipeline, scoring
from feedline.plugin.kinds import Model, Tensors
from feedline.results.decoding import as_tensor


class Evaluator:
    """`metrics` is the config's `train.metrics`. They are checked at once, and not after the first epoch."""

    def __init__(self, model: ModelWithLoss, plugin: Model, pipe: Pipeline, metrics: Mapping[str, Any] | None) -> None:
        self._model, self._loss, self._pipe = model, plugin.loss, pipe.shard(0, 1)
        self._score = scoring(self._pipe, metrics, "train.metrics", plugin)
        self._step = self._forward if on_jax() else tf.function(self._forward)
        self.counts = Counts()
        """Those of the latest pass."""

    def __call__(self, steps: int = -1) -> dict[str, float]:
        """Of all steps, or of the first few."""
        self.counts, self._total = Counts(), 0.0
        if not (figures := self._score(self._predict, steps)):  # no metrics, so the loss needs a pass of its own
            with raising_faults():
                for batch in self._pipe.dataset(then=lambda batches: batches.take(steps)):
                    self._predict(*self._pipe.finish(*batch))
        self.counts["skipped"] = self._pipe.rows - self.counts["rows"]
        return {"loss": self._total / max(self.counts["rows"], 1), **figures}

    def _predict(self, features: Tensors, labels: Tensors) -> Tensors:
        real = np.asarray(features["record"]) >= 0
        inputs = {name: features[name] for name in self._model.feature_names}
        predictions, losses, extra = self._step(inputs, labels)
        if extra and real.any() and not real.all():  # a penalty on activations would count the fillers
            self._model({name: np.asarray(value)[real] for name, value in inputs.items()})
            extra = penalty(self._model.network)
        self._total += float(np.sum(np.broadcast_to(losses, real.shape)[real].astype(float) + float(extra)))
        self.counts.add(features)
        return predictions

    def _forward(self, features: Tensors, labels: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        predictions = self._model(tf.nest.map_structure(np.asarray, features) if on_jax() else features, training=False)
        losses = self._loss(labels, tf.nest.map_structure(as_tensor, predictions)) * weights_in(labels)
        return predictions, losses, penalty(self._model.network)

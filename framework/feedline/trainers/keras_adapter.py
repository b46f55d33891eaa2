"""One pipeline feeding one Keras model."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from feedline.errors import ConfigError
from feedline.pipeline import Pipeline, with_settings
from feedline.run.counts import Counts, bookkeeping
from feedline.tensors import zeros_of
from feedline.trainers.keys import Keys

log = logging.getLogger("feedline")


class KerasAdapter:
    """Keras gives a callback no sight of the batch. So the dataset notes each step's counts as it makes them,
    and `consumed` adds up those of the steps that were really taken."""

    def __init__(self, model: Any, pipe: Pipeline, inputs: Any = None, outputs: Any = None) -> None:
        on_tensorflow = keras.backend.backend() == "tensorflow"
        if pipe.settings.finish == "device" and not on_tensorflow:
            raise ConfigError("`device` needs Keras's TensorFlow backend. Set `finish=host`.", "finish")
        self._distributed = on_tensorflow and model.distribute_strategy is not tf.distribute.get_strategy()
        if self._distributed or tf.distribute.has_strategy() or not on_tensorflow:  # these move batches themselves
            pipe = with_settings(pipe, replace(pipe.settings, prefetch=replace(pipe.settings.prefetch, device=None)))
        self.pipe, self.counts = pipe, Counts()
        self._keys = Keys.of(model, pipe, inputs, outputs)
        self._weight = _row_weight(pipe)
        if self._weight not in (None, 1) and (model.get_compile_config() or {}).get("metrics"):
            log.warning("Keras counts filler rows in `metrics`. Compile with `weighted_metrics` to leave them out.")
        self._noted: dict[int, dict[str, np.ndarray]] = {}

    def dataset(self, start_step: int = 0) -> tf.data.Dataset:
        def note(names: list[str], step: np.ndarray, *values: np.ndarray) -> np.ndarray:
            self._noted[int(step)] = dict(zip(names, map(np.copy, values), strict=True))
            return step

        def hand_over(step: tf.Tensor, batch: Any) -> Any:
            features, labels = batch
            kept = bookkeeping(features)
            tf.numpy_function(lambda *values: note(list(kept), *values), [step, *kept.values()], tf.int64)
            if self.pipe.settings.finish == "host":
                return self._keys.select(features, labels, self._weight)
            return tuple({k: v for k, v in side.items() if v.dtype != tf.string} for side in batch)

        return self.pipe.dataset(start_step, then=lambda batches: batches.enumerate(start_step).map(hand_over))

    def consumed(self, end_step: int) -> None:
        """Count the steps before this one."""
        for step in [step for step in list(self._noted) if step < end_step]:
            self.counts.add(self._noted.pop(step))

    @contextmanager
    def finishing_in(self, model: Any, step_name: str) -> Iterator[None]:
        """With `finish=device`, have the model's `train_step` or `test_step` finish each batch first."""
        if self.pipe.settings.finish == "host":
            yield
            return
        inner, function_name = getattr(model, step_name), step_name.replace("step", "function")
        own = vars(model).get(step_name)

        def step(batch: Any) -> Any:
            return inner(self._keys.select(*self.pipe.finish(*batch), self._weight))

        if self._distributed and not keras.__version__.startswith("2."):
            self._build(model)
        vars(model).update({step_name: tf.autograph.experimental.do_not_convert(step), function_name: None})
        try:
            yield
        finally:
            vars(model).update({step_name: own, function_name: None})
            if own is None:
                del vars(model)[step_name]

    def _build(self, model: Any) -> None:
        """Under a strategy, Keras 3 builds whatever is unbuilt from the dataset's first batch, which is unfinished."""
        features, labels = zeros_of(self.pipe.finished_specs[0])
        x, y, weight = keras.utils.unpack_x_y_sample_weight(self._keys.select(features, labels, self._weight))
        with model.distribute_strategy.scope():
            predictions = model(x)
            model.compute_loss(x, y, predictions, weight)
            model.compute_metrics(x, y, predictions, weight)
            model.reset_metrics()
            if model.optimizer is not None and not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)


def _row_weight(pipe: Pipeline) -> float | None:
    """None where there are no fillers. Keras averages the loss over them too, which the weight makes up for."""
    if pipe.settings.training:
        return 1.0 if pipe.settings.on_bad_record == "skip" else None
    return pipe.steps_per_epoch * pipe.settings.global_batch / pipe.rows

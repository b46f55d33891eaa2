"""The last, dense step of a batch: normalisation and large targets, compiled by XLA."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from feedline.engine.plan.plan import DatasetPlan
from feedline.errors import ConfigError, unknown
from feedline.plugin.calls import checked_batch
from feedline.plugin.kinds import Tensors

Batch = tuple[Tensors, Tensors]


class _Named(dict[str, tf.Tensor]):
    def __missing__(self, name: str) -> tf.Tensor:
        raise ConfigError(unknown("field", name, self))


class Finisher:
    """`specs` holds the shapes of each group's unfinished batches. They differ only between buckets."""

    def __init__(self, datasets: Sequence[DatasetPlan], specs: Sequence[Batch]) -> None:
        self._datasets, self._specs = datasets, specs
        self._compiled = tf.function(self._finish, autograph=False)

    def __call__(self, features: Tensors, labels: Tensors) -> Batch:
        """Eager calls share one compiled function. A graph traces its own."""
        return (self._compiled if tf.executing_eagerly() else self._finish)(features, labels)

    def _finish(self, features: Tensors, labels: Tensors) -> Batch:
        batch = features, labels
        varying = [
            (side, name)
            for side, specs in enumerate(self._specs[0])
            for name in specs
            if any(other[side][name] != specs[name] for other in self._specs)
        ]
        for dataset, spec in zip(self._datasets, self._specs, strict=False):
            if all(batch[side][name].shape[1:] == spec[side][name].shape[1:] for side, name in varying):
                return finish(dataset, features, labels)

        def branch(bucket: int) -> Batch:
            """For a batch whose bucket is known only when it runs."""
            fixed = [dict(features), dict(labels)]
            for side, name in varying:
                fixed[side][name] = tf.ensure_shape(
                    batch[side][name], [None, *self._specs[bucket][side][name].shape[1:]]
                )
                fixed[side][name].set_shape(batch[side][name].shape)
            return finish(self._datasets[bucket], *fixed)

        shape = tf.concat([tf.shape(batch[side][name])[1:] for side, name in varying], 0)
        shapes = [[n for side, name in varying for n in spec[side][name].shape[1:]] for spec in self._specs]
        bucket = tf.argmax(tf.cast(tf.reduce_all(shape == shapes, 1), tf.int32), output_type=tf.int32)
        return tf.switch_case(bucket, [functools.partial(branch, number) for number in range(len(self._specs))])


def finish(dataset: DatasetPlan, features: Tensors, labels: Tensors) -> Batch:
    numeric = tuple({k: v for k, v in side.items() if v.dtype != tf.string} for side in (features, labels))
    passed: list[dict[str, Any]] = [{}, {}]

    def compute(batch: Batch) -> Batch:
        """Returns only what is new. XLA would copy the rest."""
        inputs = {id(tensor): (side, name) for side in (0, 1) for name, tensor in batch[side].items()}
        made: Batch = {}, {}
        for side, tensors in enumerate(run_targets(dataset, *batch)):
            for name, tensor in tensors.items():
                if name in dataset.settings.omit or id(tensor) in inputs:
                    passed[side][name] = inputs.get(id(tensor))
                elif side == 0 and tensor.dtype == tf.float32:
                    made[side][name] = tf.cast(tensor, dataset.settings.dtype)
                else:
                    made[side][name] = tf.cast(tensor, tf.int32) if tensor.dtype == tf.bool else tensor
        return made

    traced = tf.function(compute, jit_compile=True, autograph=False).get_concrete_function(numeric)
    made: Batch = traced(numeric) if traced.outputs else ({}, {})
    result = []
    for side, given in enumerate((features, labels)):
        kept = {name: numeric[origin[0]][origin[1]] for name, origin in passed[side].items() if origin}
        text = {name: tensor for name, tensor in given.items() if tensor.dtype == tf.string}
        result.append({k: v for k, v in (kept | text | made[side]).items() if k not in dataset.settings.omit})
    for name in dataset.settings.omit:
        if name not in (known := {*features, *labels, *passed[0], *passed[1], *made[0], *made[1]} - {"record"}):
            raise ConfigError(unknown("feature or label", name, known), "omit")
    return result[0], result[1]


def run_targets(dataset: DatasetPlan, features: Tensors, labels: Tensors) -> Batch:
    for key, target in dataset.targets.items():
        features, labels = checked_batch(f"target.{key}", target, _Named(features), _Named(labels))
    return features, labels

"""From a batch of a model's outputs to each row's predictions, in the pixels of its source image."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.errors import ConfigError
from feedline.example.example import Example
from feedline.example.field import Classes, Field
from feedline.example.planar import Planar
from feedline.example.row import Row
from feedline.geometry.view import View
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.runner import Program
from feedline.plugin.calls import calling
from feedline.plugin.kinds import Model, Target, Tensors
from feedline.run import passes


class Decoder:
    """A prediction is named like the field that it predicts, and that field's kind says how it moves.

    All but a third party's decoders are ops, so the same code serves metrics, pictures and the exported model.
    """

    def __init__(self, dataset: DatasetPlan, model: Model | None = None) -> None:
        self._dataset, self._model = dataset, model
        self.fields, self._canvas = passes.trace(replace(dataset, targets={}), _outline)
        """The labels as they are before the targets."""
        self._renderer = type(dataset.renderer)(replace(dataset.settings.pixels, sampling="half_pixel", cache_gb=0))
        self._traced = tf.function(self.to_source, autograph=False)
        self.passed_over: dict[str, str] = {}
        """For each target whose decoder could not run, the output that it lacked."""

    def decode(self, outputs: Mapping[str, Any]) -> Tensors:
        """A batch of outputs, after the model's `decode` and with what the targets' decoders add, the last first."""
        if self._model is not None:
            with calling("model", self._model):
                outputs = self._model.decode(tf.nest.map_structure(_tensor, outputs))
        if not isinstance(outputs, Mapping):
            problem = f"must give a dict of outputs, named like the labels, but gives a {type(outputs).__name__}."
            raise ConfigError(problem, "model")
        batch, made = {name: _tensor(value) for name, value in outputs.items()}, set[str]()
        for key, target in reversed(list(self._dataset.targets.items())):
            if type(target).decode is not Target.decode:
                decoded = self._decoded(key, target, batch)
                batch |= {name: _tensor(value) for name, value in decoded.items()}
                made |= decoded.keys()
        for name, found in self.fields.items():
            if name in batch:
                batch |= _chosen_ids(name, found, batch[name], shifted=name not in made)
        return batch

    def rows(self, batch: Tensors, transforms: Any, sizes: Mapping[int, Any]) -> dict[int, dict[str, np.ndarray]]:
        """The rows of a decoded batch whose source (height, width) is given: in source pixels, and without padding."""
        arrays = {name: np.asarray(value) for name, value in batch.items()}
        found = {}
        for number, size in sizes.items():
            row = {name: value[number] for name, value in arrays.items() if value.ndim}
            if moving := {name: tf.constant(row[name]) for name in self.moving(row)}:
                moved = self._traced(moving, tf.constant(transforms[number]), tf.constant(size, tf.int32))
                row |= {name: value.numpy() for name, value in moved.items()}
            found[number] = self._unpadded(row)
        return found

    def moving(self, row: Mapping[str, Any]) -> list[str]:
        """The names that `to_source` reads."""
        planar = [name for name, found in self.fields.items() if name in row and getattr(found, "view", None)]
        return [name for name in row if any(name == each or name.startswith(f"{each}_") for each in planar)]

    def to_source(self, row: Tensors, transform: tf.Tensor, size: tf.Tensor) -> Tensors:
        """The predictions of one row that lie on the picture, moved to its source of (height, width) `size`."""
        example = self.example(row, transform, size)
        made = (each for name, found in example.fields.items() for each in found.outputs(name).items())
        return {name: value for name, value in made if name in row}

    def example(self, row: Tensors, transform: tf.Tensor, size: tf.Tensor) -> Example:
        """Like `to_source`, but as fields."""
        fields = {
            name: self._field(name, found, row)
            for name, found in self.fields.items()
            if name in row and isinstance(found, Planar) and found.view
        }
        views = dict.fromkeys({found.view or "" for found in fields.values()}, View.of(self._canvas))
        if len(views) > 1:
            raise ConfigError(
                f"predicts labels of several views ({', '.join(views)}), but only one can be mapped back."
            )
        if not fields:
            return Example({})
        finite = tf.reduce_all(tf.math.is_finite(transform))
        tf.debugging.Assert(finite, ["a step's warp is no matrix, so results cannot be mapped back to the source"])
        example = Example(fields, Row(training=False, renderer=self._renderer), views=views)
        # It is not settled: unlike a label, a prediction stays among the others when it lies outside the picture.
        example = example.warp(tf.linalg.inv(transform), (size[0], size[1]))
        return (example.when(tf.linalg.det(transform) < 0, Example.mirror) if self._can_mirror else example).render()

    @functools.cached_property
    def _can_mirror(self) -> bool:
        """Where nobody has said which parts are left and right, no step has mirrored them."""
        return all(getattr(found, "pairs", ()) is not None for found in self.fields.values())

    def _field(self, name: str, found: Planar, row: Tensors) -> Planar:
        made = found.from_outputs(name, row)
        if wanted := made.wanted():
            given = f"{row[name].dtype.name} {row[name].shape}"
            raise ConfigError(f"predicts {name!r} as {given} for each row, but that field {wanted}.", "model")
        if (size := getattr(made, "size", None)) and tuple(size) != self._canvas:
            problem = f"predicts {name!r} at the size {tuple(size)}. Resize it to the picture's, {self._canvas}."
            raise ConfigError(problem, "model")
        return made

    def _decoded(self, key: str, target: Target, batch: Tensors) -> dict[str, Any]:
        given = {name: value.numpy() for name, value in batch.items()} if tf.executing_eagerly() else dict(batch)
        with calling(f"target.{key}", target):
            try:
                return dict(target.decode(given))
            except KeyError as absent:  # the model does not predict this target
                self.passed_over[key] = str(absent)
                return {}

    def _unpadded(self, row: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if "num_instances" not in row:
            return row
        listed = {"scores", *(name for name, found in self.fields.items() if found.axes[:1] == ("instances",))}
        if len(listed) == 1:  # each row is one instance
            return row
        own = [name for name in row if any(name == each or name.startswith(f"{each}_") for each in listed)]
        return row | {name: row[name][: int(row["num_instances"])] for name in own}


def _outline(program: Program, key: RowKey) -> tuple[dict[str, Field], tuple[Any, ...]]:
    example = program.example(key).settle()
    labels = {
        name: example.field(name, Field).describe() for name, found in example.fields.items() if found.role == "label"
    }
    return labels, example.size if example.view in example.views else ()


def _tensor(value: Any) -> tf.Tensor:
    """Whatever the model computes in, results are float32."""
    tensor = value if tf.is_tensor(value) else tf.convert_to_tensor(np.asarray(value))
    return tf.cast(tensor, tf.float32) if tensor.dtype.is_floating else tensor


def _chosen_ids(name: str, found: Field, value: tf.Tensor, shifted: bool) -> Tensors:
    """A label of ids may be predicted as a score for each id, on one more axis. Soft labels have no column below
    their first id."""
    soft = isinstance(found, Classes) and found.soft
    rank = found.value.shape.rank - soft
    if not (value.dtype.is_floating and (soft or found.value.dtype.is_integer) and value.shape.rank == rank + 2):
        return {}
    if isinstance(found, Classes) and soft and shifted:
        value = tf.pad(value, [[0, 0]] * (rank + 1) + [[found.first, 0]], constant_values=-np.inf)
    ids = tf.argmax(value, -1, tf.int32)
    if isinstance(found, Planar):
        return {name: tf.cast(ids, found.value.dtype)}
    return {name: ids, "scores": tf.reduce_max(value, -1), f"{name}_scores": value}

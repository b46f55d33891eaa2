"""From a batch of a model's outputs to each row's predictions, in the pixels of its source image."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import CPU
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.runner import Program
from feedline.engine.run import passes
from feedline.errors import ConfigError
from feedline.example.example import Example
from feedline.example.field import Classes, Field
from feedline.example.kind_faults import by_name, naming_bugs, of_each
from feedline.example.planar import Planar
from feedline.example.row import Row
from feedline.geometry.transform import Form
from feedline.geometry.view import View
from feedline.plugin.calls import calling
from feedline.plugin.kinds import Model, Target, Tensors
from feedline.results.way_back import checked, warped_back

Arrays = dict[str, np.ndarray]


class Decoder:
    """A prediction is named like the field that it predicts, and that field's kind says how it moves.

    `decode` and `to_source` are ops, so the same code serves metrics, pictures and an exported model.
    """

    def __init__(self, dataset: DatasetPlan, model: Model | None = None) -> None:
        self._dataset, self._model = dataset, model
        self.fields, self.canvas, self._form = passes.trace(replace(dataset, targets={}), _outline)
        """The labels as they are before the targets."""
        self._planar = {name: each for name, each in self.fields.items() if isinstance(each, Planar) and each.view}
        self._renderer = type(dataset.renderer)(replace(dataset.settings.pixels.uncached(), sampling="half_pixel"))
        self._traced = tf.function(self.to_source, autograph=False)
        self._by_id: set[str] = set()  # what the decoders have made, whose scores have a column for every id
        self.passed_over: dict[str, str] = {}
        """For each target whose decoder could not run, the output that it lacked."""

    def decode(self, outputs: Any) -> Tensors:
        """A batch of outputs after the model's `decode` and the targets' decoders, and with ids in place of scores."""
        return self.chosen(self.scored(outputs))

    def chosen(self, batch: Tensors) -> Tensors:
        """A batch that `scored` has given, with the ids that its scores stand for."""
        for name, found in self.fields.items():
            if name in batch:
                batch = batch | _chosen_ids(name, found, batch[name], by_id=name in self._by_id)
        return batch

    def scored(self, outputs: Any) -> Tensors:
        """A batch of outputs after the model's `decode`, and then after the targets' decoders, the last first."""
        if self._model is not None:
            with calling("model", self._model):
                outputs = self._model.decode(tf.nest.map_structure(as_tensor, outputs))
        if not isinstance(outputs, Mapping):
            problem = f"must give a dict of outputs, named like the labels, but gives a {type(outputs).__name__}."
            raise ConfigError(problem, "model")
        batch, made, used = {name: as_tensor(value) for name, value in outputs.items()}, set[str](), set[str]()
        for key, target in reversed(list(self._dataset.targets.items())):
            decoded, read = self._decoded(key, target, batch)
            if not (decoded.keys() - read) & batch.keys() & self._planar.keys():  # keep what the model gave directly
                batch, made, used = batch | decoded, made | decoded.keys(), used | read
        self._by_id = made
        return {name: value for name, value in batch.items() if name not in used - made - self.fields.keys()}

    def rows(self, batch: Tensors, transforms: Any, sizes: Mapping[int, Any]) -> dict[int, Arrays]:
        """The rows of a decoded batch whose source (height, width) is given: in source pixels, and without padding."""
        arrays = {name: np.asarray(value) for name, value in batch.items()}
        found = {}
        for number, size in sizes.items():
            row = {name: value[number] for name, value in arrays.items() if value.ndim}
            if moving := {name: tf.constant(row[name]) for name in self.moving(row)}:
                moved = self._traced(moving, tf.constant(checked(transforms[number])), tf.constant(size, tf.int32))
                row |= {name: value.numpy() for name, value in moved.items()}
            count = int(row["num_instances"]) if "num_instances" in row else None
            found[number] = row | {name: row[name][:count] for name in self.listed(row)}
        return found

    def moving(self, row: Collection[str]) -> list[str]:
        """The names that `to_source` reads."""
        return _belonging(row, [name for name in self._planar if name in row])

    def listed(self, row: Collection[str]) -> list[str]:
        """The names that have an entry for each instance."""
        fields = [name for name, found in self.fields.items() if found.axes[:1] == ("instances",) and name in row]
        return _belonging(row, [*fields, "scores"]) if fields else []

    def to_source(self, row: Tensors, transform: tf.Tensor, size: tf.Tensor) -> Tensors:
        """The predictions of one row that lie on the picture, moved to its source of (height, width) `size`."""
        with tf.device(CPU):
            fields = {name: self._field(name, found, row) for name, found in self._planar.items() if name in row}
            views = dict.fromkeys({found.view or "" for found in fields.values()}, View.of(self.canvas))
            if len(views) > 1:
                raise ConfigError(f"predicts labels of the views {', '.join(views)}, but only one can be mapped back.")
            example = Example(fields, Row(training=False, renderer=self._renderer), views=views)
            # It is not settled: unlike a label, a prediction stays among the others when it lies outside the picture.
            moved = warped_back(example, transform, self._form, (size[0], size[1])).render().fields
            made = by_name(moved, lambda name, found: found.outputs(name))
        return {name: value for each in made.values() for name, value in each.items() if name in row}

    def _field(self, name: str, found: Planar, row: Tensors) -> Planar:
        with naming_bugs(name, found):
            made = found.from_outputs(name, row)
            wanted = made.wanted()
        if wanted:
            given = f"{row[name].dtype.name} {row[name].shape}"
            raise ConfigError(f"predicts {name!r} as {given} for each row, but that field {wanted}.", "model")
        if (size := getattr(made, "size", None)) and tuple(size) != self.canvas:
            problem = f"predicts {name!r} at the size {tuple(size)}. Resize it to the picture's, {self.canvas}."
            raise ConfigError(problem, "model")
        return made

    def _decoded(self, key: str, target: Target, batch: Tensors) -> tuple[Tensors, set[str]]:
        """What a target's decoder gives, and the names that it has read."""
        if type(target).decode is Target.decode:
            return {}, set()
        eager = tf.executing_eagerly()
        given = _Noting({name: value.numpy() if eager else value for name, value in batch.items()})
        with calling(f"target.{key}", target):
            try:
                return {name: as_tensor(value) for name, value in target.decode(given).items()}, given.read
            except KeyError as absent:  # the model does not predict this target
                self.passed_over[key] = str(absent)
                return {}, set()
            except NotImplementedError as error:  # which is what NumPy raises on a symbolic tensor
                if eager:
                    raise
                raise ConfigError("cannot be exported: its `decode` uses NumPy. Write it in TensorFlow ops.") from error


class _Noting(dict[str, Any]):
    def __init__(self, entries: Mapping[str, Any]) -> None:
        super().__init__(entries)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)


def as_tensor(value: Any) -> tf.Tensor:
    """From the array of any library. Whatever a model computes in, results are float32."""
    if hasattr(value, "detach"):  # PyTorch's, which NumPy takes only from the host, and not as bfloat16
        value = (value.float() if value.is_floating_point() else value).detach().cpu()
    tensor = value if tf.is_tensor(value) else tf.convert_to_tensor(np.asarray(value))
    return tf.cast(tensor, tf.float32) if tensor.dtype.is_floating else tensor


def _belonging(names: Collection[str], fields: Collection[str]) -> list[str]:
    """A field gives the batch its own name, and perhaps more that start with it, such as `keypoints_visibility`."""
    return [name for name in names if any(name == each or name.startswith(f"{each}_") for each in fields)]


def _outline(program: Program, key: RowKey) -> tuple[dict[str, Field], tuple[Any, ...], Form]:
    example = program.example(key).settle()
    resolved = {name: example.field(name, Field) for name, found in example.fields.items() if found.role == "label"}
    labels = of_each(resolved, lambda found: found.describe())
    if example.view not in example.views:
        return labels, (), Form.ALIGNED
    return labels, example.size, example.canvas.transform.form


def _chosen_ids(name: str, found: Field, value: tf.Tensor, by_id: bool) -> Tensors:
    """A label of ids may be predicted as a score for each id, on one more axis.

    Scores that are shaped like soft labels, and not `by_id`, have no column below the first id. Of `several`
    classes, those from 0.5 up are chosen.
    """
    soft = isinstance(found, Classes) and found.soft
    rank = found.value.shape.rank - soft
    if not (value.dtype.is_floating and (soft or found.value.dtype.is_integer) and value.shape.rank == rank + 2):
        return {}
    if isinstance(found, Classes) and soft and not by_id:
        value = tf.pad(value, [[0, 0]] * (rank + 1) + [[found.first, 0]], constant_values=-np.inf)
    if isinstance(found, Classes) and found.several:
        return {name: tf.cast(value[..., found.first :] >= 0.5, tf.float32), f"{name}_scores": value}
    ids = tf.argmax(value, -1, tf.int32)
    if isinstance(found, Planar):
        return {name: tf.cast(ids, found.value.dtype)}
    return {name: ids, "scores": tf.reduce_max(value, -1), f"{name}_scores": value}

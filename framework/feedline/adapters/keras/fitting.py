"""Whether a model's outputs fit the labels: the same stride, and an output for every class id."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from feedline.engine.run.faults import fail_with, fault_text
from feedline.errors import ConfigError
from feedline.example.field import Classes
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Model, Tensors

_STRIDE = "Give the model the stride of the target, or change that or `image_size`."
_MORE = "Give the model more outputs. If it counts classes from 0, add `target.contiguous_classes={}`."
_ABSURD = 100_000  # added to an id


def require_fitting_outputs(plugin: Model, network: Any, pipe: Pipeline) -> None:
    """For a model plugin, by trying its loss on made-up batches. A loss may drop an id that is too high silently."""
    features, specs = pipe.finished_specs[0]
    made = network(
        {name: np.zeros([1, *features[name].shape[1:]], features[name].dtype.as_numpy_dtype) for name in network.input}
    )
    random = np.random.default_rng(0)
    predictions = tf.nest.map_structure(lambda x: tf.constant(random.uniform(0.1, 0.9, x.shape), tf.float32), made)
    labels = {name: tf.zeros([1, *spec.shape[1:]], spec.dtype) for name, spec in specs.items()}
    shapes = {name: tuple(value.shape[1:]) for name, value in predictions.items()} if isinstance(made, Mapping) else {}

    def loss(**changed: tf.Tensor) -> np.ndarray | None:
        try:
            return np.asarray(plugin.loss({**labels, **changed}, predictions))
        except tf.errors.InvalidArgumentError:
            return None

    if loss() is None:
        for name in sorted(shapes.keys() & specs.keys()):
            _require_same_sides(name, shapes[name], tuple(specs[name].shape[1:]))
        given = {name: tuple(spec.shape[1:]) for name, spec in specs.items() if spec.shape.rank > 2}
        raise ConfigError(f"its loss cannot compare the outputs {shapes} with the labels {given}. {_STRIDE}", "model")
    for name, found in pipe.fields.items():
        if hasattr(found, "names") and name in shapes.keys() & specs.keys() and specs[name].dtype.is_integer:
            # A score for each class of each pixel or instance. A single one stands for two classes.
            count = pipe.survey.class_count(name) if isinstance(found, Classes) else getattr(found, "count", None)
            if count and len(shapes[name]) == specs[name].shape.rank > 1 and 1 < shapes[name][-1] < count:
                raise ConfigError(f"has {shapes[name][-1]} outputs for {count} classes of {name!r}. {_MORE}", "model")
        if isinstance(found, Classes) and not found.value.shape.rank and name in specs and specs[name].dtype.is_integer:
            highest = found.first + pipe.survey.class_count(name) - 1
            lowest, own, beyond = (
                loss(**{name: labels[name] + id}) for id in (found.first, highest, highest + _ABSURD)
            )
            if own is None or (np.array_equal(own, beyond) and not np.array_equal(own, lowest)):  # type: ignore[arg-type]
                raise ConfigError(f"has no output for the class id {highest}. {_MORE}", "model")


class CompiledOutputs:
    """The checks for a Keras model whose outputs are known before it runs, and whose losses are Keras's own."""

    def __init__(self, model: Any, names: Any, pipe: Pipeline) -> None:
        self._limits: dict[str, tuple[int, Any]] = {}  # for a label of ids: how many outputs, and the ignored id
        specs, given = pipe.finished_specs[0][1], getattr(model, "loss", None)
        try:
            outputs, labels = tf.nest.flatten(model.output), tf.nest.flatten(names)
            keys = sorted(model.output) if isinstance(model.output, Mapping) else model.output_names
        except (AttributeError, ValueError):  # a subclass has no outputs until it runs
            return
        losses = [given.get(key) for key in keys] if isinstance(given, Mapping) else tf.nest.flatten(given)
        losses = losses * len(outputs) if len(losses) == 1 else losses
        for label, output, loss in (
            zip(labels, outputs, losses, strict=True) if len(labels) == len(outputs) == len(losses) else ()
        ):
            if label not in specs or not (isinstance(loss, str) or type(loss).__module__.startswith(keras.__name__)):
                continue
            _require_same_sides(label, tuple(output.shape[1:]), tuple(specs[label].shape[1:]))
            if (
                "sparse" in str(getattr(loss, "name", loss)).lower()
                and specs[label].dtype.is_integer
                and output.shape[-1]
            ):
                self._limits[label] = output.shape[-1], getattr(loss, "ignore_class", None)

    def check(self, labels: Tensors) -> None:
        """In the dataset. Under XLA, or on a GPU, the loss of such an id would be NaN or 0 without a word."""
        for name, (count, ignored) in self._limits.items():
            if name in labels:
                ids = tf.cast(labels[name], tf.int64)
                beyond = tf.reduce_any((ids >= count) & (ids != (-1 if ignored is None else ignored)))
                problem = (
                    f"{name!r} holds an id above {count - 1}, but the model has only {count} outputs for it. {_MORE}"
                )
                fail_with(tf.where(beyond, fault_text(ConfigError(problem)), b""), python=False)


def _require_same_sides(name: str, output: tuple[Any, ...], label: tuple[Any, ...]) -> None:
    sides = output[:2], label[:2]
    if len(output) > 2 and len(label) > 1 and not {None, 1} & {*sides[0], *sides[1]} and sides[0] != sides[1]:
        raise ConfigError(
            f"predicts {name!r} at the size {sides[0]}, but that label has {sides[1]}. {_STRIDE}", "model"
        )

"""Which of a batch's features and labels a Keras model takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from feedline.engine.run.counts import is_bookkeeping
from feedline.engine.run.finish import Batch
from feedline.errors import ConfigError, unknown
from feedline.plugin.kinds import Tensors

SAMPLE_WEIGHT = "sample_weight"
"""The label that weighs each row in the loss."""
_REMEDIES = {
    "feature": 'Say which it takes, as in `inputs="image"`, or give its inputs these names.',
    "label": (
        'Say which it takes, as in `outputs={"boxes": "boxes", "labels": "classes"}` for a detector of keras-hub, or '
        "give its outputs these names. If it counts classes from 0, add `target.contiguous_classes={}`."
    ),
}


@dataclass(frozen=True)
class Keys:
    """`inputs` and `outputs` are a name, or a list or dict of names, shaped as the model wants its tensors."""

    inputs: Any
    outputs: Any
    own_loss: bool

    @staticmethod
    def of(model: Any, specs: Batch, inputs: Any = None, outputs: Any = None) -> Keys:
        features, labels = specs
        data = [name for name, spec in features.items() if not is_bookkeeping(name) and spec.dtype != tf.string]
        if inputs is None:
            inputs = _by_name(_declared(model, "input"), features, data)
        if outputs is None:
            outputs = _outputs(model, labels)
        for what, names, present in ("feature", inputs, features), ("label", outputs, labels):
            for name in tf.nest.flatten(names):
                if name not in present:
                    raise ConfigError(f"the model names an {unknown(what, name, present)} {_REMEDIES[what]}")
        # tf.data would stack a list into one tensor.
        inputs, outputs = (tuple(names) if isinstance(names, list) else names for names in (inputs, outputs))
        return Keys(inputs, outputs, own_loss=not getattr(model, "loss", None))

    def select(self, features: Tensors, labels: Tensors, weighted: bool) -> tuple[Any, ...]:
        """(x, y), and the label `sample_weight` if there is one.

        A model that computes its own loss may count on a weight for each row; with `weighted`, it gets 1.
        """
        x = tf.nest.map_structure(features.__getitem__, self.inputs)
        y = tf.nest.map_structure(labels.__getitem__, self.outputs)
        if SAMPLE_WEIGHT in labels:
            return (
                x,
                y,
                tf.nest.map_structure(lambda each: self._weights(labels[SAMPLE_WEIGHT], each), self._weighed(y)),
            )
        return (x, y, tf.ones_like(features["record"], tf.float32)) if weighted and self.own_loss else (x, y)

    def _weighed(self, y: Any) -> Any:
        """Keras takes a weight for each output. A loss of the model's own gets one for the row."""
        return None if self.own_loss else y

    def _weights(self, weights: tf.Tensor, label: tf.Tensor | None) -> tf.Tensor:
        """Keras would lay weights [B] along the last axis of a loss for each pixel, so they get that loss's axes."""
        weights = tf.cast(weights, tf.float32)
        if label is None or weights.shape.rank > 1:
            return weights
        return tf.reshape(weights, [-1] + [1] * (label.shape.rank - 1 - label.dtype.is_floating))


def _declared(model: Any, side: str) -> Any:
    """The names of a Functional or Sequential model's inputs or outputs, in their structure. Else None."""
    try:
        tensors = getattr(model, side)
    except (AttributeError, ValueError):
        return None
    if isinstance(tensors, Mapping):
        return {key: key for key in tensors}
    if side == "input":
        return tf.nest.map_structure(lambda tensor: tensor.name, tensors)
    return tf.nest.pack_sequence_as(tensors, getattr(model, "output_names", None) or [model.layers[-1].name])


def _by_name(declared: Any, present: Mapping[str, Any], candidates: list[str]) -> Any:
    """A model with one unnamed input or output gets the only candidate. One that declares nothing gets them all."""
    names = tf.nest.flatten(declared)
    if len(candidates) == 1 and len(names) == 1 and names[0] not in present and not isinstance(declared, dict):
        return candidates[0]
    return {name: name for name in candidates} if declared is None else declared


def _outputs(model: Any, labels: Mapping[str, Any]) -> Any:
    loss = getattr(model, "loss", None)
    numeric = [name for name, spec in labels.items() if spec.dtype != tf.string]
    if not loss:  # the model computes its own
        return {name: name for name in numeric}
    numeric = [name for name in numeric if name != SAMPLE_WEIGHT]
    declared = _declared(model, "output")
    if isinstance(loss, Mapping) and not isinstance(declared, list | tuple | str):
        return {name: name for name in loss}
    return _by_name(declared, labels, numeric)

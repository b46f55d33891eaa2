"""Class ids as most other people's models take them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt

import feedline
from feedline_plugins.targets.decoders import as_tensor, numpy_if_eager
from feedline_plugins.targets.from_labels import _FromLabels


@dataclass(frozen=True)
class ContiguousClasses(_FromLabels):
    """Replace class ids by numbers from 0 without gaps, and pad them with -1. Its decoder gives the ids back."""

    field: str = "classes"
    """The class ids."""
    ids: tuple[NonNegativeInt, ...] = ()
    """The id that each number stands for. Unset: the ids that have names, as in a label map, or else all from the
    first to the last."""
    rank: int = feedline.derived()

    def __post_init__(self) -> None:
        if len(set(self.ids)) != len(self.ids):
            raise feedline.ConfigError("lists an id twice.", "ids")

    def prepare(self, data: feedline.Survey) -> Self:
        classes = data.field(self.field, feedline.Classes)
        named = sorted(id for id in classes.names if id >= classes.first)  # a label map may name the background
        ids = self.ids or named or range(classes.first, classes.first + data.class_count(self.field))
        return replace(self, ids=tuple(ids), rank=classes.value.shape.rank - classes.soft)

    def __call__(self, example: feedline.Example) -> feedline.Example:
        classes = example.field(self.field, feedline.Classes)
        if classes.soft:
            value = tf.gather(classes.value, np.subtract(self.ids, classes.first), axis=-1)
        else:
            same = tf.cast(classes.value, tf.int64)[..., None] == np.array(self.ids, np.int64)
            problem = "the id {} is not among the classes of `contiguous_classes`. List them all in its `ids`."
            feedline.check(tf.reduce_any(same, -1), self.field, problem, classes.value)
            value = tf.argmax(tf.cast(same, tf.int32), -1, tf.int32)
        names = {number: classes.names[id] for number, id in enumerate(self.ids) if id in classes.names}
        numbered = replace(classes, value=value, names=names, first=0, count=len(self.ids), pad_value=-1)
        return example.set(**{self.field: numbered})

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """Ids for numbers; -1 stays. Scores for each number, on one more axis, get a column for each id from 0."""
        value, scores = as_tensor(predictions[self.field]), f"{self.field}_scores"
        if value.dtype.is_floating and value.shape.rank == self.rank + 2:
            return {self.field: self._by_id(value)}
        ids = tf.gather(np.array([-1, *self.ids], np.int32), tf.maximum(tf.cast(value, tf.int32) + 1, 0))
        return {self.field: ids} | ({scores: self._by_id(predictions[scores])} if scores in predictions else {})

    def _by_id(self, scores: Any) -> tf.Tensor:
        scores = as_tensor(scores, tf.float32)
        if scores.shape[-1] != len(self.ids):
            raise feedline.ConfigError(f"has {len(self.ids)} classes, but the model scores {scores.shape[-1]}.")
        columns = np.zeros(max(self.ids) + 1, np.int32)
        columns[list(self.ids)] = np.arange(len(self.ids)) + 1
        return tf.gather(tf.concat([tf.ones_like(scores[..., :1]) * -np.inf, scores], -1), columns, axis=-1)

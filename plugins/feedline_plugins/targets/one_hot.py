"""Class ids as vectors."""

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
class OneHot(_FromLabels):
    """Class ids, one for the row or one for each instance, as float32 [..., columns]. Padding is all zeros.

    A row that has several classes gets a 1 for each.

    The last column is that of the last class: as the format states it, or else the highest in the data.

    A record with an id that has no column is bad.
    """

    field: str = "classes"
    """The class ids."""
    into: str = "one_hot"
    """The name of the new label. The name of `field` replaces the ids."""
    offset: NonNegativeInt | None = None
    """The id of the first column. Unset: the format's first id. 0 leaves a background column where ids start at 1."""
    smoothing: feedline.Fraction = 0.0
    """The share of the 1 that is spread evenly over all columns."""
    smooth_in_eval: bool = True
    """False leaves the labels of evaluation unsmoothed, as timm does."""
    ids: range = feedline.derived()
    several: bool = feedline.derived(False)

    def prepare(self, data: feedline.Survey) -> Self:
        first = (classes := data.field(self.field, feedline.Classes)).first
        ids = range(first if self.offset is None else self.offset, first + data.class_count(self.field))
        if not ids:
            raise feedline.ConfigError(f"is past the last class id, {ids.stop - 1}.", "offset")
        smooths = self.smooth_in_eval or data.settings.training
        return replace(self, ids=ids, smoothing=self.smoothing if smooths else 0.0, several=classes.several)

    def __call__(self, example: feedline.Example) -> feedline.Example:
        classes, first, last = example.field(self.field, feedline.Classes), self.ids[0], self.ids[-1]
        if classes.soft:
            shares = tf.pad(classes.value, [[max(classes.first - first, 0), 0]])[-len(self.ids) :]
            return example.set(**{self._columns: feedline.Field(shares)})
        ids = tf.cast(classes.value, tf.int32)
        problem = f"the id {{}} has no one-hot column: those are for {first} to {last}. Check the target's `offset`."
        feedline.check((ids >= first) & (ids <= last), self.field, problem, ids)
        # Counted from 1, since padding and filler rows are 0 even where 0 is a class.
        return example.set(**{self._columns: feedline.Field(ids - (first - 1), classes.axes)})

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        columns, rest = labels.pop(self._columns), self.smoothing / len(self.ids)
        if columns.dtype.is_floating:  # the soft labels of mixed rows
            total = 1.0 if self.several else tf.reduce_sum(columns, -1, keepdims=True)
            vectors = columns * (1 - self.smoothing) + rest * total
            return features, {**labels, self.into: vectors}
        vectors = tf.one_hot(columns - 1, len(self.ids), 1 - self.smoothing + rest, rest, dtype=tf.float32)
        return features, {**labels, self.into: tf.where(columns[..., None] > 0, vectors, 0.0)}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """The best class id of each vector, under the name of `field`, and its value as `scores`. Zeros give id 0.

        `<field>_scores` has a column for each id from 0.
        """
        vectors = as_tensor(predictions[self.into], tf.float32)
        ids = tf.where(tf.reduce_any(vectors != 0, -1), tf.argmax(vectors, -1, tf.int32) + self.ids[0], 0)
        by_id = tf.pad(vectors, [[0, 0]] * (vectors.shape.rank - 1) + [[self.ids[0], 0]], constant_values=-np.inf)
        if self.several:
            return {self.field: by_id}
        return {self.field: ids, "scores": tf.reduce_max(vectors, -1), f"{self.field}_scores": by_id}

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        if self.into in labels:
            vectors = np.reshape(labels[self.into], (-1, len(self.ids)))
            columns = np.unique(vectors[vectors.any(1)].argmax(1)).tolist()
            panels.note(f"{self.into}: columns {columns[:8]}{'…' if columns[8:] else ''} of {len(self.ids)}")

    @property
    def _columns(self) -> str:
        return f"{self.into}_columns"

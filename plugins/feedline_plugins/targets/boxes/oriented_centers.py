"""Oriented boxes as points."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

import feedline
from feedline_plugins.fields.oriented_boxes import OrientedBoxes
from feedline_plugins.targets.boxes.centernet import Centernet
from feedline_plugins.targets.decoders import numpy_if_eager


@dataclass(frozen=True)
class OrientedCenters(Centernet):
    """The labels of `centernet` for oriented boxes, and `center_angles` [rows, columns, 2].

    So that one rectangle has one encoding, `center_sizes` holds the longer side first, and `center_angles` the cosine
    and sine of twice that side's angle.
    """

    _box_kind = OrientedBoxes

    boxes: str = "oriented_boxes"
    """The field of oriented boxes."""

    def __call__(self, example: feedline.Example) -> feedline.Example:
        found = example.field(self.boxes, OrientedBoxes)
        centers, sides, angles = tf.split(found.value, [2, 2, 1], 1)
        angles = 2 * angles + tf.where(sides[:, :1] < sides[:, 1:], math.pi, 0.0)
        half = tf.sort(sides, direction="DESCENDING") / 2
        upright = feedline.Boxes(tf.concat([centers - half, centers + half], 1))
        made = super().__call__(example.set(**{self.boxes: upright}))
        vectors = tf.concat([tf.cos(angles), tf.sin(angles)], 1) * made.field("center_values").value[:, -1:]
        return made.set(**{self.boxes: found}, center_angles=feedline.Field(vectors, ("instances",)))

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        x, y, _, _ = tf.unstack(labels["center_peaks"], axis=2)
        places = tf.stack([tf.zeros_like(x) + tf.range(tf.shape(x)[0])[:, None], y, x], 2)
        angles = tf.scatter_nd(places, labels["center_angles"], [tf.shape(x)[0], *self._grid(self.stride), 2])
        return super().finish(features, {**labels, "center_angles": angles})

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """`oriented_boxes`, `classes`, `scores` and `num_instances`. The width is the longer side."""
        scores, columns, centers, sizes, vectors = self._peaks(predictions, "sizes", "angles")
        angles = tf.atan2(vectors[..., 1:], vectors[..., :1]) / 2
        boxes = tf.concat([centers * self.stride, tf.nn.relu(sizes) * self.stride, angles], -1)
        found = self._detections(boxes, columns, scores)
        return {self.boxes: found.pop("boxes"), **found}

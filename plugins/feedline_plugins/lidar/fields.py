"""Finding the 3D fields of an example, and the kinds that hold poses and speeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import tensorflow as tf

import feedline

Kind = TypeVar("Kind", bound=feedline.Field)
MASK = "bboxes_3d_mask"


@dataclass(frozen=True, eq=False)
class FromScene(feedline.Field):
    """float32 [4, 4]: from the frame of the points to one that stays where it is, such as a camera's."""

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, value=tf.matmul(self.value, tf.linalg.inv(matrix)))


@dataclass(frozen=True, eq=False)
class ToScene(feedline.Field):
    """float32 [4, 4]: from a frame that stays where it is to that of the points."""

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, value=tf.matmul(matrix, self.value))


@dataclass(frozen=True, eq=False)
class Motion(feedline.Field):
    """float32 [N, 2]: vectors along the ground, such as speeds. They turn and scale with the world."""

    def move(self, matrix: tf.Tensor) -> Self:
        x, y = tf.split(self.value, 2, -1)  # a row of one instance has no first axis
        return replace(self, value=x * matrix[:2, 0] + y * matrix[:2, 1])


@dataclass(frozen=True, eq=False)
class WithFlow(feedline.Field):
    """float32 [P, F + 4]: features, each point's speed along x, y and z, and a class that is -1 where it has none."""

    def move(self, matrix: tf.Tensor) -> Self:
        features, flow, known = tf.split(self.value, [-1, 3, 1], -1)
        flow = tf.where(known < 0, flow, tf.matmul(flow, matrix[:3, :3], transpose_b=True))
        return replace(self, value=tf.concat([features, flow, known], -1))


def name_of(example: feedline.Example, kind: type[feedline.Field]) -> str:
    """The name of the example's first field of a kind."""
    if not (found := example.find(kind)):
        raise feedline.ConfigError(f"needs a {kind.__name__} field, but the fields are: {', '.join(example.fields)}.")
    return next(iter(found))


def first(example: feedline.Example, kind: type[Kind]) -> Kind:
    """The example's first field of a kind, resolved."""
    return example.field(name_of(example, kind), kind)


def boxes_3d(example: feedline.Example) -> feedline.Boxes3D:
    """The example's list of 3D boxes, resolved."""
    boxes = first(example, feedline.Boxes3D)
    if len(boxes.axes) != 1:
        raise feedline.ConfigError("needs a list of 3D boxes, but the row is a single instance.")
    return boxes


def wanted_boxes(example: feedline.Example) -> tf.Tensor:
    """Which objects have a 3D box and passed the format's label filter."""
    known = boxes_3d(example).known()
    return known & (example.field(MASK).value > 0) if MASK in example else known


def inside_range(xyz: Sequence[tf.Tensor], limits: Sequence[float]) -> tf.Tensor:
    """Whether coordinates lie at or above `limits[:3]` and below `limits[3:]`."""
    x, y, z = (
        (value >= np.float32(low)) & (value < np.float32(high))
        for value, low, high in zip(xyz, limits[:3], limits[3:], strict=True)
    )
    return x & y & z

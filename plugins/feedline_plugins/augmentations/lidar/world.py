"""Moves of the 3D world. They compose into one matrix, which points, boxes, poses and cameras all follow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.augmentations.ranges import NonNegative, PositiveRange, Spread, ends


@dataclass(frozen=True)
class RotateWorld(feedline.Augmentation):
    """Turn the 3D world about z. Positive angles turn x towards y, and add to each box's yaw."""

    degrees: Spread = 45.0
    """The largest angle in either direction, or a range."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        angle = rng.uniform(*ends(self.degrees)) * (math.pi / 180)
        cos, sin = tf.cos(angle), tf.sin(angle)
        return _move(example, [[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0]])


@dataclass(frozen=True)
class FlipWorld(feedline.Augmentation):
    """Mirror the 3D world. Pictures stay as they are, and points keep their pixels."""

    p: feedline.Fraction = 0.5
    axis: Literal["x", "y"] = "y"
    """The coordinate to negate. `y` swaps left and right and gives -yaw; `x` gives pi - yaw."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return _move(example, np.diag([-1 if axis == self.axis else 1 for axis in "xyz1"])[:3])


@dataclass(frozen=True)
class ScaleWorld(feedline.Augmentation):
    """Scale the 3D world evenly about its origin."""

    scale: PositiveRange = (0.95, 1.05)
    """The range of the factor."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        factor = rng.uniform(*self.scale)
        return _move(example, [[factor, 0, 0, 0], [0, factor, 0, 0], [0, 0, factor, 0]])


@dataclass(frozen=True)
class TranslateWorld(feedline.Augmentation):
    """Shift the 3D world by normal noise."""

    stddev: tuple[NonNegative, NonNegative, NonNegative] = (0.2, 0.2, 0.2)
    """The standard deviation along x, y and z, in metres."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        x, y, z = tf.unstack(rng.normal(0.0, np.array(self.stddev, np.float32), [3]))
        return _move(example, [[1, 0, 0, x], [0, 1, 0, y], [0, 0, 1, z]])


def _move(example: feedline.Example, rows: Any) -> feedline.Example:
    if all(type(field).move is feedline.Field.move for field in example.fields.values()):
        raise feedline.ConfigError(f"needs a 3D field, but the fields are: {', '.join(example.fields)}.")
    return example.move([*rows, [0, 0, 0, 1]])

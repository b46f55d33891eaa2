"""Rotation, and other steps that slant the picture."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.ranges import PositiveRange, Spread, ends

_RADIANS = math.pi / 180
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


@dataclass(frozen=True, kw_only=True)
class _Slanting(feedline.Augmentation):
    boxes: Literal["mask", "ellipse", "corners"] = "mask"
    """What a slanted box is drawn around: the instance's `mask` (its corners where it has none), the `ellipse` inside
    the old box, or its `corners`."""

    def warp(self, example: feedline.Example, matrix: Any) -> feedline.Example:
        masks = {(each.view, each.axes): name for name, each in example.find(feedline.Masks).items() if each.axes}
        masks = masks if self.boxes == "mask" else {}
        ruled = {
            name: replace(each, ellipse=self.boxes == "ellipse", masks=masks.get((each.view, each.axes)))
            for name, each in example.find(feedline.Boxes).items()
            if each.view == example.view
        }
        return example.set(**ruled).warp(matrix, may_mirror=False)

    def about_center(self, example: feedline.Example, linear: Any, right: Any = 0, down: Any = 0) -> feedline.Example:
        (a, b), (c, d) = linear
        y, x = (side / 2 for side in example.extent)
        return self.warp(example, [[a, b, x - a * x - b * y + right], [c, d, y - c * x - d * y + down]])

    def by(
        self, example: feedline.Example, degrees: Any, scale: Any, across: Any, along: Any, right: Any, down: Any
    ) -> feedline.Example:
        cos, sin = scale * tf.cos(degrees * _RADIANS), scale * tf.sin(degrees * _RADIANS)
        last = 1 + across * along  # one shear after the other, which can neither flatten nor mirror the picture
        linear = [[cos + sin * along, cos * across + sin * last], [cos * along - sin, cos * last - sin * across]]
        height, width = example.extent
        return self.about_center(example, linear, right * width, down * height)


@dataclass(frozen=True)
class Rotate(_Slanting):
    """Turn the picture about its centre. Positive angles turn it counter-clockwise."""

    degrees: Spread = 10.0
    """The largest angle in either direction, or a range."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        angle = rng.uniform(*ends(self.degrees)) * _RADIANS
        cos, sin = tf.cos(angle), tf.sin(angle)
        return self.about_center(example, [[cos, sin], [-sin, cos]])


@dataclass(frozen=True)
class Affine(_Slanting):
    """Shear, scale and turn the picture about its centre, then shift it. The canvas keeps its size."""

    degrees: Spread = 0.0
    """The largest turn in either direction, or a range. Positive is counter-clockwise."""
    scale: PositiveRange = (1.0, 1.0)
    """The range of the factor."""
    shear_x: Spread = 0.0
    """How many pixels each row slides to the right of the one above: the most in either direction, or a range."""
    shear_y: Spread = 0.0
    """Likewise, how far each column slides down."""
    shift_x: Spread = 0.0
    """As a share of the width: the largest shift in either direction, or a range."""
    shift_y: Spread = 0.0
    """Likewise, as a share of the height."""

    example_options = {"degrees": 15, "scale": [0.8, 1.2], "shear_x": 0.2, "shift_y": 0.1}  # noqa: RUF012

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        spreads = self.degrees, self.scale, self.shear_x, self.shear_y, self.shift_x, self.shift_y
        low, high = np.array([ends(spread) for spread in spreads], np.float32).T
        return self.by(example, *tf.unstack(rng.uniform(low, high, [len(spreads)]), len(spreads)))


@dataclass(frozen=True)
class Perspective(_Slanting):
    """Move each corner of the picture inward by a random distance, as if it were seen from aside."""

    amount: Annotated[float, Field(ge=0, le=0.25)] = 0.15
    """The largest distance, as a share of the width and of the height."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        height, width = example.extent
        corners = (rng.uniform(0.0, self.amount, [4, 2]) * (1 - 2 * _CORNERS) + _CORNERS) * tf.stack([width, height])
        origin, right, far, below = tf.unstack(tf.pad(corners, [[0, 0], [0, 1]], constant_values=1), 4)
        # In homogeneous coordinates, far = right + below - origin, once each corner is scaled. Solve for the scales.
        depths = tf.linalg.solve(tf.stack([right, below, -origin], 1), far[:, None])[:, 0]
        across, down = right * (depths[0] / depths[2]) - origin, below * (depths[1] / depths[2]) - origin
        return self.warp(example, tf.stack([across / width, down / height, origin], 1))


@dataclass(frozen=True)
class QuarterTurn(feedline.Augmentation):
    """Turn the picture and its canvas counter-clockwise by a multiple of 90°."""

    turns: Annotated[tuple[int, ...], Field(min_length=1)] = (0, 1, 2, 3)
    """The numbers of quarter turns to choose from."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        turns = tf.gather([turn % 4 for turn in self.turns], rng.integer(0, len(self.turns)))
        cos, sin = tf.unstack(tf.gather([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]], turns))
        height, width = example.size
        if all(turn % 2 for turn in self.turns):
            height, width = width, height
        elif any(turn % 2 for turn in self.turns) and not (type(height) is type(width) is int and height == width):
            height, width = tf.unstack(tf.where(turns % 2 == 1, [width, height], [height, width]))
        y, x = (side / 2 for side in example.extent)
        middle, center = tf.cast(height, tf.float32) / 2, tf.cast(width, tf.float32) / 2
        matrix = [[cos, sin, center - cos * x - sin * y], [-sin, cos, middle + sin * x - cos * y]]
        return example.warp(matrix, (height, width), cut=False, may_mirror=False)

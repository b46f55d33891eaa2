"""Hiding parts of the picture."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.color.kernels import Erasing, covered
from feedline_plugins.augmentations.ranges import FractionRange, PositiveRange, whole_numbers

_Level = Annotated[int, Field(ge=0, le=255)]


@dataclass(frozen=True)
class Erase(feedline.Augmentation):
    """Paint over random rectangles. Labels stay, so that a model learns to see past what hides an object."""

    count: Annotated[tuple[int, int], whole_numbers(0, 1000)] = (1, 1)
    """The range of how many rectangles there are."""
    area: FractionRange = (0.02, 0.2)
    """The range of each one's share of the canvas."""
    ratio: PositiveRange = (0.3, 3.3)
    """The range of its width over its height."""
    value: _Level | tuple[_Level, _Level, _Level] | Literal["noise"] = 0
    """The grey level or the RGB colour to paint with, or uniform `noise`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        count, extent = rng.integer(self.count[0], self.count[1] + 1), tf.stack(example.extent[::-1])
        count = self.count[0] if self.count[0] == self.count[1] else count  # static shapes need fewer ops
        log_ratio = rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), [count, 1])
        sides = tf.sqrt(rng.uniform(*self.area, [count, 1]) * tf.reduce_prod(extent) * tf.exp(log_ratio * [1, -1]))
        corners, seed = rng.uniform(shape=[count, 2]) * (extent - sides), rng.seed()
        boxes = tf.concat([corners, corners + sides], 1)
        if self.value != "noise":
            return example.filter(Erasing(self.value), feedline.pad_or_clip(boxes, [self.count[1]]))

        def erased(pixels: tf.Tensor) -> tf.Tensor:
            paint = tf.random.stateless_uniform(tf.shape(pixels), seed, 0, 256, tf.int32)
            return tf.where(covered(boxes, example.size)[..., None], tf.cast(paint, tf.uint8), pixels)

        return example.map_pixels(erased)

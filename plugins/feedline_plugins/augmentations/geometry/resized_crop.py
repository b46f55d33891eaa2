"""The two crops of image classification."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.geometry.resize import place
from feedline_plugins.augmentations.ranges import PositiveRange

_ATTEMPTS = 10


@dataclass(frozen=True)
class CenterCrop(feedline.Augmentation):
    """Scale the middle of the picture to a fixed size, without stretching it."""

    fraction: Annotated[float, Field(gt=0, le=1)] = 0.875
    """The window's side as a share of the largest that fits. 0.875 is ImageNet's 224 of 256."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""
    rounded: bool = False
    """Scale the whole picture to whole pixels and then cut at whole pixels, as torchvision and timm do."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self.evaluate(example)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        size, extent = self.size or example.image_size, tf.stack(example.extent)
        if self.rounded:
            least, exact = np.floor(np.array(size) / self.fraction), tf.cast(extent, tf.float64)
            scaled = tf.cast(tf.floor(exact * tf.reduce_max(least / exact) + 1e-9), tf.float32)
            return place(example, scaled, size, tf.round((scaled - size) / 2))
        sides = tf.reduce_min(extent / size) * self.fraction * size
        return _zoom(example, (extent - sides) / 2, sides, size)


@dataclass(frozen=True)
class RandomResizedCrop(feedline.Augmentation):
    """Stretch a window of random area, shape and place to a fixed size. Evaluation takes the default `center_crop`.

    Where ten draws give no window that fits, it is the largest of an allowed shape.
    """

    scale: PositiveRange = (0.08, 1.0)
    """The range of the window's share of the picture's area."""
    ratio: PositiveRange = (3 / 4, 4 / 3)
    """The range of its width over its height."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        height, width = example.extent
        extent = tf.stack([height, width])
        area = rng.uniform(*self.scale, [_ATTEMPTS, 1]) * (height * width)
        log_ratio = rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), [_ATTEMPTS, 1])
        drawn = tf.sqrt(area * tf.exp(log_ratio * [-1, 1]))
        largest = tf.minimum(extent, extent[::-1] * [1 / self.ratio[0], self.ratio[1]])
        windows = tf.maximum(tf.round(tf.concat([drawn, largest[None]], 0)), 1)
        sides = tf.gather(windows, tf.where(tf.reduce_all(windows <= extent, 1))[0, 0])
        corner = tf.floor(rng.uniform(shape=[2]) * (extent - sides + 1))
        return _zoom(example, corner, sides, self.size or example.image_size)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return CenterCrop(size=self.size).evaluate(example)


def _zoom(example: feedline.Example, corner: tf.Tensor, sides: tf.Tensor, size: tuple[int, int]) -> feedline.Example:
    scale = size / sides
    (down, across), (top, left) = tf.unstack(scale), tf.unstack(-corner * scale)
    return example.warp([[across, 0, left], [0, down, top]], size, may_mirror=False)

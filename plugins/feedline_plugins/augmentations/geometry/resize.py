"""Bringing a picture to a fixed size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.augmentations.ranges import PositiveRange


@dataclass(frozen=True)
class Resize(feedline.Augmentation):
    """Scale to a fixed size."""

    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""
    mode: Literal["stretch", "letterbox", "centered"] = "stretch"
    """`letterbox` keeps the aspect ratio, and fills at the bottom or right. `centered` fills on both sides."""
    optional: bool = False
    """Where neither `size` nor `image_size` is set, leave the picture as it is."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        if self.optional and not (self.size or example.row.image_size):
            return example
        size = self.size or example.image_size
        if self.mode != "centered":
            return place(example, size, size) if self.mode == "stretch" else letterboxed(example, size)
        if all(isinstance(side, int) for side in example.size) and example.size == size:
            return example
        scaled = fitted(example, size)
        return place(example, scaled, size, -tf.floor((size - scaled) / 2))


@dataclass(frozen=True)
class KeepAspect(feedline.Augmentation):
    """Scale the short side to `min_size`, or less if the picture would not fit into `size`. Fill the bottom and right.

    A square `size` is the maximum dimension of the Object Detection API and of Luminoth.
    """

    min_size: PositiveInt = 600
    """The length of the short side."""
    size: feedline.Size | None = None
    """[height, width] of the canvas. Unset: `image_size`."""
    shrink: bool = True
    """False leaves a short side that is longer than `min_size` as it is, so long as the picture fits."""
    rounding: Literal["nearest", "down", "long_down"] = "nearest"
    """How the scaled sides become whole pixels. `long_down` rounds only the long side down, as DETR does."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        size, extent = self.size or example.image_size, tf.stack(example.extent)
        factor = self.min_size / tf.reduce_min(extent)
        scaled = extent * tf.minimum(factor if self.shrink else tf.maximum(factor, 1), tf.reduce_min(size / extent))
        # Round-off must not cost a side that is exactly at its limit a pixel.
        nearest, down = tf.round(scaled), tf.floor(scaled * (1 + 3e-7))
        if self.rounding == "long_down":
            scaled = tf.where(extent > tf.reduce_min(extent), down, nearest)
        else:
            scaled = nearest if self.rounding == "nearest" else down
        return place(example, tf.maximum(scaled, 1), size)


@dataclass(frozen=True)
class ScaleJitter(feedline.Augmentation):
    """Fit the picture into a fixed size, scale it by a random factor, and crop at a random place or pad.

    Padding goes to the bottom and right. In evaluation the picture is letterboxed.
    """

    scale: PositiveRange = (0.5, 2.0)
    """The range of the factor."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        size = self.size or example.image_size
        scaled = fitted(example, size, rng.uniform(*self.scale))
        return place(example, scaled, size, tf.floor(tf.maximum(scaled - size + 1, 0) * rng.uniform(shape=[2])))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return letterboxed(example, self.size or example.image_size)


def fitted(example: feedline.Example, size: tuple[int, int], factor: Any = 1.0) -> tf.Tensor:
    """The picture's (height, width), in whole pixels, when it just fits into `size` and is then scaled."""
    extent = tf.stack(example.extent)
    return tf.maximum(tf.round(extent * (tf.reduce_min(size / extent) * factor)), 1)


def letterboxed(example: feedline.Example, size: tuple[int, int]) -> feedline.Example:
    """Fit the picture into `size`, keeping its aspect ratio, and fill at the bottom or right."""
    return place(example, fitted(example, size), size)


def place(example: feedline.Example, scaled: Any, size: tuple[Any, Any], offset: Any = (0.0, 0.0)) -> feedline.Example:
    """Stretch the picture to (height, width) `scaled`, and take the window of `size` at (top, left) `offset`."""
    down, across = tf.unstack(tf.cast(scaled, tf.float32) / tf.stack(example.extent))
    top, left = tf.unstack(-tf.convert_to_tensor(offset))
    return example.warp([[across, 0, left], [0, down, top]], size, may_mirror=False)

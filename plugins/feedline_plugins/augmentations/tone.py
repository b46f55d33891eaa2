"""Colour steps that are a lookup table. Neighbouring ones fuse into one pass at the render."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.ranges import PositiveRange, whole_numbers

_LEVELS = np.arange(256, dtype=np.int32)


@dataclass(frozen=True)
class Gamma(feedline.Augmentation):
    """Raise values, on the scale 0 to 1, to a power. A power above 1 darkens."""

    power: PositiveRange = (0.8, 1.25)
    """The range of the power."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.lookup(255 * tf.pow(_LEVELS.astype(np.float32) / 255, rng.uniform(*self.power)))


@dataclass(frozen=True)
class Posterize(feedline.Augmentation):
    """Keep only the highest bits of each value."""

    bits: Annotated[tuple[int, int], whole_numbers(1, 8)] = (4, 8)
    """The range of how many are kept. 8 changes nothing."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        step = tf.bitwise.right_shift(256, rng.integer(self.bits[0], self.bits[1] + 1))
        return example.lookup(tf.constant(_LEVELS) // step * step)


@dataclass(frozen=True)
class Solarize(feedline.Augmentation):
    """Invert the values from a threshold up."""

    threshold: Annotated[tuple[int, int], whole_numbers(0, 256)] = (128, 256)
    """The range of the threshold. 0 inverts the whole picture, and 256 changes nothing."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        threshold = rng.integer(self.threshold[0], self.threshold[1] + 1)
        return example.lookup(tf.where(threshold <= _LEVELS, 255 - _LEVELS, _LEVELS))


@dataclass(frozen=True)
class _FromHistogram(feedline.Augmentation, ABC):
    p: feedline.Fraction = 0.5

    @abstractmethod
    def table(self, counts: tf.Tensor) -> tf.Tensor:
        """[3, 256] from each channel's histogram, int32 [3, 256], in which fill does not count."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        def mapped(pixels: tf.Tensor) -> tf.Tensor:
            entries = tf.nn.bias_add(tf.cast(pixels, tf.int32), [0, 256, 512])
            shown = tf.reshape(tf.boolean_mask(entries, example.shown()), [-1])
            counts = tf.raw_ops.Bincount(arr=shown, size=768, weights=tf.zeros([0], tf.int32))
            table = tf.clip_by_value(self.table(tf.reshape(counts, [3, 256])), 0, 255)
            return tf.gather(tf.cast(tf.reshape(table, [-1]), tf.uint8), entries)

        return example.map_pixels(mapped)


@dataclass(frozen=True)
class Equalize(_FromHistogram):
    """Flatten each channel's histogram, as Pillow does. It costs a render."""

    def table(self, counts: tf.Tensor) -> tf.Tensor:
        below, above = tf.cumsum(counts, 1, exclusive=True), tf.cumsum(counts, 1, exclusive=True, reverse=True)
        step = tf.reduce_max(tf.where(counts + above > 0, below, 0), 1, keepdims=True) // 255
        return tf.where(step > 0, (below + step // 2) // tf.maximum(step, 1), _LEVELS)


@dataclass(frozen=True)
class Autocontrast(_FromHistogram):
    """Stretch each channel to the full range. It costs a render."""

    cutoff: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    """The share of pixels that is ignored at each end."""

    def table(self, counts: tf.Tensor) -> tf.Tensor:
        ignored = tf.cast(tf.cast(tf.reduce_sum(counts[0]), tf.float32) * self.cutoff, tf.int32)
        low, high = (
            tf.reduce_sum(tf.cast(tf.cumsum(counts, 1, reverse=reverse) <= ignored, tf.int32), 1, keepdims=True)
            for reverse in (False, True)
        )
        span = 255 - high - low
        return tf.where(span > 0, (-low + _LEVELS) * 255 // tf.maximum(span, 1), _LEVELS)

"""Colour steps that are a lookup table. Neighbouring ones fuse into one pass at the render."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.color.kernels import Flattening, Stretching
from feedline_plugins.augmentations.ranges import PositiveRange, whole_numbers

_LEVELS = np.arange(256, dtype=np.int32)
_BYTES = _LEVELS.astype(np.uint8)
_POSTERS = np.array([_LEVELS >> lost << lost for lost in range(8, -1, -1)], np.uint8)  # by the bits that are kept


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
        return posterized(example, rng.integer(self.bits[0], self.bits[1] + 1))


@dataclass(frozen=True)
class Solarize(feedline.Augmentation):
    """Invert the values from a threshold up."""

    threshold: Annotated[tuple[int, int], whole_numbers(0, 256)] = (128, 256)
    """The range of the threshold. 0 inverts the whole picture, and 256 changes nothing."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return solarized(example, rng.integer(self.threshold[0], self.threshold[1] + 1))


@dataclass(frozen=True)
class Equalize(feedline.Augmentation):
    """Flatten each channel's histogram, as Pillow does. It costs a pass over the picture."""

    p: feedline.Fraction = 0.5

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.filter(Flattening())


@dataclass(frozen=True)
class Autocontrast(feedline.Augmentation):
    """Stretch each channel to the full range. It costs a pass over the picture."""

    p: feedline.Fraction = 0.5
    cutoff: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    """The share of pixels that is ignored at each end."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.filter(Stretching(self.cutoff))


def posterized(example: feedline.Example, bits: tf.Tensor) -> feedline.Example:
    return example.lookup(tf.gather(_POSTERS, bits))


def solarized(example: feedline.Example, threshold: tf.Tensor) -> feedline.Example:
    return example.lookup(tf.where(threshold <= _LEVELS, 255 - _BYTES, _BYTES))

"""Colour steps that are a matrix. Neighbouring ones fuse into one pass at the render."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.ranges import NonNegativeRange, Spread, ends

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_KEEP = np.eye(3, 4, dtype=np.float32)
_SHIFT = np.array([[0, 0, 0, 1]] * 3, np.float32)
_GREY = np.array([[*LUMA, 0]] * 3, np.float32)
_MEAN = np.array([[1, 1, 1, 0]] * 3, np.float32) / 3
_TURN = np.array([[0, -1, 1, 0], [1, 0, -1, 0], [-1, 1, 0, 0]], np.float32) / math.sqrt(3)
_HIGHEST = np.array([[0.78, 0.28, -0.06, 0]] * 3, np.float32)  # the least-squares fit to max(R, G, B) in photos


@dataclass(frozen=True)
class Brightness(feedline.Augmentation):
    """Multiply all values by a factor, then add a shift."""

    factor: NonNegativeRange = (0.8, 1.2)
    """The range of the factor. `[1, 1]` leaves only the shift."""
    shift: Spread = 0.0
    """On the scale 0 to 255: the largest shift in either direction, or a range."""
    per_channel: bool = False
    """Draw for red, green and blue separately, which tints the picture."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        shape = [3, 1] if self.per_channel else []
        return example.recolor(
            rng.uniform(*self.factor, shape) * _KEEP + rng.uniform(*ends(self.shift), shape) * _SHIFT
        )


@dataclass(frozen=True)
class Contrast(feedline.Augmentation):
    """Scale each value's distance from a centre.

    Mid-grey, the default, turns much of a dark photo black. For dark data set `center: channel_mean`, or `center: 0` as
    the original SSD does.
    """

    factor: NonNegativeRange = (0.8, 1.25)
    """The range of the factor."""
    center: Annotated[float, Field(ge=0, le=255)] | Literal["mean", "channel_mean"] = 127.5
    """A fixed level, or the picture's `mean` grey (as in Pillow) or `channel_mean` (as in `tf.image`), at the cost
    of a pass over it."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        factor = rng.uniform(*self.factor)
        if isinstance(self.center, str):
            return about_mean(example, factor, per_channel=self.center == "channel_mean")
        return example.recolor(_blend(self.center * _SHIFT, factor))


@dataclass(frozen=True)
class Saturation(feedline.Augmentation):
    """Scale each pixel's distance from its own grey."""

    factor: NonNegativeRange = (0.8, 1.25)
    """The range of the factor. 0 gives grey."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return saturated(example, rng.uniform(*self.factor))


@dataclass(frozen=True)
class Hue(feedline.Augmentation):
    """Turn colours about the grey axis of the RGB cube: 120° takes red to green.

    It equals a shift of HSV's hue at multiples of 120°, and approximates one in between.
    """

    degrees: Spread = 10.0
    """The largest angle in either direction, or a range."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.recolor(_turned(rng.uniform(*ends(self.degrees))))


@dataclass(frozen=True)
class Hsv(feedline.Augmentation):
    """Change hue, saturation and value at once, by a matrix that comes near to HSV in photos. Greys are exact.

    The defaults are Ultralytics'. Unlike `saturation`, it scales a pixel's distance from about its highest channel.
    """

    degrees: Spread = 5.4
    """The largest turn of the hue in either direction, or a range."""
    saturation: NonNegativeRange = (0.3, 1.7)
    """The range of the factor on the saturation."""
    value: NonNegativeRange = (0.6, 1.4)
    """The range of the factor on all channels."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        low, high = np.array([ends(self.degrees), self.saturation, self.value], np.float32).T
        degrees, saturation, value = tf.unstack(rng.uniform(low, high, [3]))
        return example.recolor(value * (saturation * (_turned(degrees) - _HIGHEST) + _HIGHEST))


@dataclass(frozen=True)
class Grey(feedline.Augmentation):
    """Give all three channels the pixel's luma, 0.299 R + 0.587 G + 0.114 B."""

    p: feedline.Fraction = 0.1

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.recolor(tf.constant(_GREY))


@dataclass(frozen=True)
class ChannelOrder(feedline.Augmentation):
    """Reorder red, green and blue."""

    order: Literal["random", "rgb", "rbg", "grb", "gbr", "brg", "bgr"] = "random"
    """A fixed order holds in evaluation too."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        order = rng.permutation(3) if self.order == "random" else ["rgb".index(name) for name in self.order]
        return example.recolor(tf.gather(_KEEP, order))


def brightened(example: feedline.Example, factor: tf.Tensor) -> feedline.Example:
    return example.recolor(factor * _KEEP)


def saturated(example: feedline.Example, factor: tf.Tensor) -> feedline.Example:
    return example.recolor(_blend(_GREY, factor))


def about_mean(example: feedline.Example, factor: tf.Tensor, per_channel: bool = False) -> feedline.Example:
    """Scale each value's distance from the picture's mean grey, or from the mean of its channel."""
    return example.recolor(factor * _KEEP, (1 - factor) * (_KEEP if per_channel else _GREY)[:, :3])


def _turned(degrees: tf.Tensor) -> tf.Tensor:
    angle = degrees * (math.pi / 180)
    return _blend(_MEAN, tf.cos(angle)) + tf.sin(angle) * _TURN


def _blend(origin: Any, factor: tf.Tensor) -> tf.Tensor:
    """The matrix that gives `origin` at a factor of 0, and changes nothing at 1."""
    return (factor - 1) * (-origin + _KEEP) + _KEEP

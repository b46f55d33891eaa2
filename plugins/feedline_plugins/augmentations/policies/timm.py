"""RandAugment by timm's rules. All its work on colours is one kernel, so a row runs few ops whatever it draws."""

from __future__ import annotations

import math
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import cv2
import numpy as np
import tensorflow as tf
from pydantic import Field, NonNegativeFloat, PositiveInt

import feedline
from feedline_plugins.augmentations.color.kernels import Flattening, OneOfKernels, Sharpening, Stretching
from feedline_plugins.augmentations.color.linear import LUMA
from feedline_plugins.augmentations.geometry.rotate import _Slanting

_Slant = Literal["rotate", "shear_x", "shear_y", "shift_x", "shift_y"]
_Tone = Literal["brightness", "invert", "posterize", "solarize", "solarize_add"]
Operation = Literal[_Slant, _Tone, "saturation", "contrast", "sharpness", "autocontrast", "equalize"]
_MOST = np.array([math.radians(30), 0.3, 0.3, 0.45, 0.45], np.float32)  # of each slant, at full strength
_LEVELS = np.arange(256, dtype=np.float32)
_KEEP, _GREY = np.eye(3, dtype=np.float32), np.array([LUMA] * 3)


@dataclass(frozen=True)
class _Toning(feedline.Kernel):
    """A lookup table. Takes a factor, and a strength from 0 to 1."""

    operation: str

    def table(self, arrays: Any, factor: Any, strength: Any) -> Any:
        if self.operation == "brightness":
            return arrays.minimum(factor * _LEVELS + 0.5, np.float32(255))
        if self.operation == "posterize":
            step = arrays.round(2 ** (4 + arrays.floor(4 * strength)))
            return arrays.floor(_LEVELS / step) * step
        if self.operation == "solarize":
            return arrays.where(256 - arrays.floor(256 * strength) <= _LEVELS, 255 - _LEVELS, _LEVELS)
        if self.operation == "solarize_add":
            return arrays.floor(110 * strength) * np.float32(_LEVELS < 128) + _LEVELS
        return 255 - _LEVELS

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        return tf.gather(tf.cast(self.table(tf.experimental.numpy, *values), tf.uint8), tf.cast(pixels, tf.int32))

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        return cv2.LUT(pixels, self.table(np, *values).astype(np.uint8))


@dataclass(frozen=True)
class _Spreading(feedline.Kernel):
    """Takes the factor on each value's distance from the grey of its pixel, or from the picture's mean grey."""

    about_mean: bool

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        exact = tf.cast(pixels, tf.float32)
        grey = tf.tensordot(exact, LUMA[:, None], 1)
        if self.about_mean:
            counted = tf.cast(shown, tf.float32)[..., None]
            grey = tf.math.divide_no_nan(tf.reduce_sum(grey * counted), tf.reduce_sum(counted))
        return feedline.to_uint8(grey + values[0] * (exact - grey))

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        if not self.about_mean:
            return cv2.transform(pixels, _GREY + values[0] * (_KEEP - _GREY))
        grey = LUMA @ cv2.mean(pixels, shown)[:3]
        return cv2.LUT(pixels, (grey + values[0] * (_LEVELS - grey) + 0.5).clip(0, 255).astype(np.uint8))


_KERNELS: dict[str, feedline.Kernel] = {
    **{name: _Toning(name) for name in typing.get_args(_Tone)},
    "saturation": _Spreading(about_mean=False),
    "contrast": _Spreading(about_mean=True),
    "sharpness": Sharpening(),
    "autocontrast": Stretching(),
    "equalize": Flattening(),
}


@dataclass(frozen=True)
class TimmRandaugment(_Slanting):
    """RandAugment with timm's fifteen operations, which all grow with the magnitude. Labels follow.

    The defaults are its `rand-m9-mstd0.5-inc1`.
    """

    count: PositiveInt = 2
    """How many operations are drawn."""
    magnitude: Annotated[float, Field(ge=0, le=10)] = 9
    """From 0 to 10."""
    stddev: NonNegativeFloat = 0.5
    """Each operation draws its own magnitude, from a normal distribution with this spread."""
    chance: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The probability that a drawn operation is applied."""
    operations: Annotated[tuple[Operation, ...], Field(min_length=1)] = typing.get_args(Operation)
    """The operations to choose from."""

    example_options = {"count": 1, "chance": 1}  # noqa: RUF012

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        names, shape = [*self.operations, "nothing"], [self.count]
        drawn = tf.cast(
            tf.minimum(rng.uniform(0.0, len(self.operations) / self.chance, shape), len(names) - 1), tf.int32
        )
        strengths = tf.clip_by_value(rng.normal(self.magnitude / 10, self.stddev / 10, shape), 0.0, 1.0)
        signed = tf.where(rng.chance(0.5, shape), strengths, -strengths)
        slants = np.equal.outer(names, typing.get_args(_Slant)) * _MOST
        matrices = _matrices(example, tf.gather(slants, drawn) * signed[:, None])
        kernel = OneOfKernels(tuple(map(_KERNELS.get, names)))
        filters = tf.gather([name in _KERNELS for name in names], drawn)
        layers = map(tf.unstack, (matrices, filters, drawn, 1 + 0.9 * signed, strengths))
        for matrix, wanted, *values in zip(*layers, strict=True):
            if slants.any():
                example = self.warp(example, matrix)
            if any(kernel.kernels):
                example = example.when(wanted, lambda each: each.filter(kernel, *values))  # noqa: B023
        return example


def _matrices(example: feedline.Example, slants: tf.Tensor) -> tf.Tensor:
    """[N, 2, 3] from [N, 5], of which one in a row is not 0. Turns are about the centre, shears about the corner."""
    angle, across, along, right, down = tf.unstack(slants, axis=1)
    cos, sin, (height, width) = tf.cos(angle), tf.sin(angle), example.extent
    lost = 0.5 - 0.5 * cos
    left, top = (lost + right) * width - sin * (height / 2), (lost + down) * height + sin * (width / 2)
    return tf.reshape(tf.stack([cos, across + sin, left, along - sin, cos, top], 1), [-1, 2, 3])

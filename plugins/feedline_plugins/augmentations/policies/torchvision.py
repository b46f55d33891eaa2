"""RandAugment and TrivialAugment, with the operations and limits of torchvision."""

from __future__ import annotations

import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import Field, PositiveInt

import feedline
from feedline_plugins.augmentations.color.kernels import Flattening, OneOfKernels, Sharpening, Stretching
from feedline_plugins.augmentations.color.linear import about_mean, brightened, saturated
from feedline_plugins.augmentations.color.tone import posterized, solarized
from feedline_plugins.augmentations.geometry.rotate import _Slanting

_Geometric = Literal["rotate", "shear_x", "shear_y", "shift_x", "shift_y"]
_Fused = Literal["identity", "brightness", "saturation", "posterize", "solarize"]
Operation = Literal[_Geometric, _Fused, "contrast", "sharpness", "autocontrast", "equalize"]
_KERNELS = {"contrast": None, "sharpness": Sharpening(), "autocontrast": Stretching(), "equalize": Flattening()}


@dataclass(frozen=True)
class _Limits:
    """What each kind of operation does at full strength."""

    degrees: float
    shear: float
    shift: float
    factor: float
    lost_bits: int


@dataclass(frozen=True, kw_only=True)
class _Policy(feedline.Augmentation):
    operations: Annotated[tuple[Operation, ...], Field(min_length=1)] = typing.get_args(Operation)
    """The operations to choose from."""
    boxes: Literal["mask", "ellipse", "corners"] = "mask"
    """As in `rotate`."""

    def layer(self, example: feedline.Example, rng: feedline.Rng, strength: Any, most: _Limits) -> feedline.Example:
        """Apply one random operation.

        To avoid branches, every operation that fuses always runs, at its neutral setting unless it was drawn.
        """
        picked = tf.one_hot(rng.integer(0, len(self.operations)), len(self.operations))
        signed = picked * (strength * tf.where(rng.chance(0.5), 1.0, -1.0))
        amounts = dict.fromkeys(self.operations, tf.constant(0.0))
        for name, amount in zip(self.operations, tf.unstack(signed), strict=True):
            amounts[name] += amount

        if amounts.keys() & set(typing.get_args(_Geometric)):
            turn, *shears, x, y = (amounts.get(name, tf.constant(0.0)) for name in typing.get_args(_Geometric))
            slant = (turn * most.degrees, 1.0, *(each * most.shear for each in shears), x * most.shift, y * most.shift)
            example = _Slanting(boxes=self.boxes).by(example, *slant)
        for name in typing.get_args(_Fused):
            if name in amounts and name != "identity":
                example = _recolored(example, name, amounts[name], most)
        if costly := [name for name in amounts if name in _KERNELS]:
            chosen = tf.linalg.matvec(np.equal.outer(costly, self.operations).astype(np.float32), picked)
            factor = 1 + tf.reduce_sum(signed) * most.factor

            def filtered(example: feedline.Example) -> feedline.Example:
                kernel = OneOfKernels(tuple(_KERNELS[name] for name in costly))
                example = example.filter(kernel, tf.argmax(chosen, output_type=tf.int32), factor)
                contrast = 1 + amounts.get("contrast", 0.0) * most.factor
                return about_mean(example, contrast) if "contrast" in amounts else example

            example = example.when(tf.reduce_sum(chosen) > 0, filtered)
        return example


@dataclass(frozen=True)
class Randaugment(_Policy):
    """Apply some random operations, all at one strength. Labels follow."""

    count: PositiveInt = 2
    """How many operations are drawn."""
    magnitude: Annotated[float, Field(ge=0, le=30)] = 9
    """From 0 to 30, as in torchvision. Model Garden counts to 10 and has other rules for colours, so no value here
    equals one of its."""

    example_options = {"count": 1}  # noqa: RUF012

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        for _ in range(self.count):
            example = self.layer(example, rng.spawn(), self.magnitude / 30, _Limits(30, 0.3, 150 / 331, 0.9, 4))
        return example


@dataclass(frozen=True)
class TrivialAugment(_Policy):
    """Apply one random operation at a random strength, within the wide limits. Labels follow."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self.layer(example, rng, rng.uniform(), _Limits(135, 0.99, 32 / 224, 0.99, 6))


def _recolored(example: feedline.Example, name: str, amount: tf.Tensor, most: _Limits) -> feedline.Example:
    """An operation that fuses, by a signed amount from -1 to 1."""
    if name == "posterize":
        return posterized(example, 8 - tf.cast(tf.round(tf.abs(amount) * most.lost_bits), tf.int32))
    if name == "solarize":
        return solarized(example, tf.cast(tf.round(256 * (1 - tf.abs(amount))), tf.int32))
    return (brightened if name == "brightness" else saturated)(example, 1 + amount * most.factor)

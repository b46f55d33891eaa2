"""Colour steps that wait for the render, where neighbours of one type fuse into a single pass."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import split_shared

_CUBE = np.array([[r, g, b, 1] for r in (0, 255) for g in (0, 255) for b in (0, 255)], np.float32).T


@dataclass(frozen=True, eq=False)
class Linear:
    """float32 [3, 4]: new RGB = value · (R, G, B, 1), on the scale 0 to 255.

    As [3, 7], three more columns weigh the mean R, G and B of the picture that the render reads.
    """

    value: tf.Tensor

    @staticmethod
    @functools.cache
    def neutral(columns: int) -> np.ndarray:
        return np.eye(3, columns, dtype=np.float32)

    def then(self, later: Color) -> Linear:
        columns = max(self.value.shape[1], later.value.shape[1])
        own = self.value if self.value.shape[1] == columns else tf.pad(self.value, [[0, 0], [0, 3]])
        rest = np.eye(later.value.shape[1], columns, dtype=np.float32)[3:]
        return Linear(tf.matmul(later.value, tf.concat([own, rest], 0)))

    def apply(self, pixels: tf.Tensor) -> tf.Tensor:
        flat = tf.cast(tf.reshape(pixels, [-1, 3]), tf.float32)
        mixed = tf.nn.bias_add(tf.matmul(flat, self.value[:, :3], transpose_b=True), self.value[:, 3])
        return tf.reshape(to_uint8(mixed), tf.shape(pixels))


@dataclass(frozen=True, eq=False)
class Lookup:
    """uint8 [3, 256]: each channel's new value for each old one."""

    value: tf.Tensor

    @staticmethod
    @functools.cache
    def neutral(columns: int) -> np.ndarray:
        return np.tile(np.arange(columns, dtype=np.uint8), (3, 1))

    def then(self, later: Color) -> Lookup:
        return Lookup(tf.gather(later.value, tf.cast(self.value, tf.int32), batch_dims=1))

    def apply(self, pixels: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(self.value, [-1]), tf.nn.bias_add(tf.cast(pixels, tf.int32), [0, 256, 512]))


Color = Linear | Lookup
Colors = tuple[Color, ...]


def followed_by(steps: Colors, *later: Color) -> Colors:
    for step in later:
        steps = (*steps[:-1], steps[-1].then(step)) if steps and type(steps[-1]) is type(step) else (*steps, step)
    return steps


def chosen(condition: tf.Tensor, steps: Colors, otherwise: Colors) -> Colors:
    """Steps that do what the first ones do where the condition holds, and else what the others do."""
    merged, mine, theirs = split_shared(steps, otherwise)
    while mine and theirs and mine[0].value.shape == theirs[0].value.shape:
        merged += (type(mine[0])(tf.where(condition, mine[0].value, theirs[0].value)),)
        mine, theirs = mine[1:], theirs[1:]
    on = (type(step)(tf.where(condition, step.value, step.neutral(step.value.shape[1]))) for step in mine)
    off = (type(step)(tf.where(condition, step.neutral(step.value.shape[1]), step.value)) for step in theirs)
    return followed_by(merged, *on, *off)


def stays_in_range(matrix: Any) -> Any:
    """bool [3, 8], for a tensor or an array. Where all hold, no colour gets clamped, so the step may run before a
    resampling instead of after it."""
    return abs(matrix @ _CUBE - 127.5) <= 128


def to_uint8(values: tf.Tensor) -> tf.Tensor:
    """Round and clamp floats on the scale 0 to 255."""
    return tf.cast(tf.clip_by_value(values + 0.5, 0.0, 255.0), tf.uint8)

"""Colour steps that wait for the render, where neighbours of one type fuse into a single pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import tensorflow as tf

_CUBE = np.array([[r, g, b, 1] for r in (0, 255) for g in (0, 255) for b in (0, 255)], np.float32)


@dataclass(frozen=True, eq=False)
class Linear:
    """float32 [3, 4]: new RGB = value · (R, G, B, 1), on the scale 0 to 255."""

    value: tf.Tensor
    neutral: ClassVar[np.ndarray] = np.eye(3, 4, dtype=np.float32)

    def then(self, later: Color) -> Linear:
        return Linear(tf.matmul(later.value, tf.concat([self.value, [[0.0, 0.0, 0.0, 1.0]]], 0)))

    def commutes(self) -> tf.Tensor:
        """Whether it may run before a resampling instead of after it: it does if no colour gets clamped."""
        results = tf.matmul(self.value, _CUBE, transpose_b=True)
        return tf.reduce_max(tf.abs(results - 127.5)) <= 128

    def apply(self, pixels: tf.Tensor) -> tf.Tensor:
        flat = tf.cast(tf.reshape(pixels, [-1, 3]), tf.float32)
        mixed = tf.nn.bias_add(tf.matmul(flat, self.value[:, :3], transpose_b=True), self.value[:, 3])
        return tf.reshape(to_uint8(mixed), tf.shape(pixels))


@dataclass(frozen=True, eq=False)
class Lookup:
    """uint8 [3, 256]: each channel's new value for each old one."""

    value: tf.Tensor
    neutral: ClassVar[np.ndarray] = np.tile(np.arange(256, dtype=np.uint8), (3, 1))

    def then(self, later: Color) -> Lookup:
        return Lookup(tf.gather(later.value, tf.cast(self.value, tf.int32), batch_dims=1))

    def apply(self, pixels: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(self.value, [-1]), tf.nn.bias_add(tf.cast(pixels, tf.int32), [0, 256, 512]))


Color = Linear | Lookup


def fuse(steps: tuple[Color, ...]) -> tuple[Color, ...]:
    fused: list[Color] = []
    for step in steps:
        fused.append(fused.pop().then(step) if fused and type(fused[-1]) is type(step) else step)
    return tuple(fused)


def may_go_first(steps: tuple[Color, ...]) -> tf.Tensor | None:
    """Whether the first step may be applied to the source, where that has fewer pixels. None if it never may."""
    return steps[0].commutes() if steps and isinstance(steps[0], Linear) else None


def to_uint8(values: tf.Tensor) -> tf.Tensor:
    """Round and clamp floats on the scale 0 to 255."""
    return tf.cast(tf.clip_by_value(values + 0.5, 0.0, 255.0), tf.uint8)

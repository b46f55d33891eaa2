"""Plane transforms. Points are continuous pixels, x before y; the first pixel's centre is (0.5, 0.5)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import select
from feedline.errors import ConfigError


class Form(IntEnum):
    """What is known of a matrix while tracing. Simpler forms take cheaper code."""

    ALIGNED = 0  # scales, mirrors and shifts: a box stays a box
    AFFINE = 1
    PROJECTIVE = 2
    CURVED = 3  # no matrix at all


@dataclass(frozen=True, eq=False)
class Transform:
    """A map from one plane of pixels to another. The first pixel's centre is (0.5, 0.5)."""

    matrix: Any
    """float32 [3, 3], which acts on columns (x, y, 1). A warp that bends has none, so prefer `apply`."""
    form: Form

    @staticmethod
    def of(matrix: Any) -> Transform:
        """From a 2×3 or 3×3 tensor, or from nested lists. In lists, entries that are a literal 0 allow cheaper code."""
        if tf.is_tensor(matrix):
            matrix = [tf.unstack(row) for row in tf.unstack(matrix)]
        rows = [list(row) for row in matrix]
        if len(rows) not in (2, 3) or any(len(row) != 3 for row in rows):
            raise ConfigError("a warp takes a 2×3 or 3×3 matrix")
        rows = [*rows, [0, 0, 1]][:3]
        if not (_is(rows[2][0], 0) and _is(rows[2][1], 0) and _is(rows[2][2], 1)):
            form = Form.PROJECTIVE
        else:
            form = Form.ALIGNED if _is(rows[0][1], 0) and _is(rows[1][0], 0) else Form.AFFINE
        return Transform(float_matrix(rows), form)

    def then(self, later: Transform) -> Transform:
        """This transform followed by a later one."""
        if self is IDENTITY:
            return later
        return Transform(tf.matmul(later.matrix, self.matrix), max(self.form, later.form))

    def inverse(self) -> Transform:
        """The transform that undoes this one."""
        return self if self is IDENTITY else Transform(tf.linalg.inv(self.matrix), self.form)

    def apply(self, points: tf.Tensor) -> tf.Tensor:
        """Move float32 points [..., 2], x before y."""
        flat = tf.reshape(points, [-1, 2])
        linear, shift = tf.split(self.matrix, [2, 1], 1)
        moved = tf.matmul(flat, linear, transpose_b=True) + tf.reshape(shift, [3])
        plane, depth = tf.split(moved, [2, 1], 1)
        plane = plane / depth if self.form == Form.PROJECTIVE else plane
        sides = tf.TensorShape(points.shape)[1:]
        result = tf.reshape(plane, [-1, *sides] if sides.num_elements() else tf.shape(points))
        result.set_shape(points.shape)
        return result

    def merge(self, condition: tf.Tensor, otherwise: Transform) -> Transform:
        """This transform where the bool scalar `condition` is true, else the other."""
        if self is otherwise:
            return self
        return Transform(select(condition, self.matrix, otherwise.matrix), max(self.form, otherwise.form))


class Curved(Transform):
    """A warp that is two functions on points [N, 2]. A kind that asks for its matrix is refused."""

    form = Form.CURVED

    def __init__(self, forward: Callable[[tf.Tensor], Any], inverse: Callable[[tf.Tensor], Any]) -> None:
        self._forward, self._inverse = forward, inverse

    @property
    def matrix(self) -> Any:
        raise ConfigError("it needs a matrix, and the step bends the picture.")

    def inverse(self) -> Transform:
        return Curved(self._inverse, self._forward)

    def apply(self, points: tf.Tensor) -> tf.Tensor:
        moved = tf.reshape(tf.cast(self._forward(tf.reshape(points, [-1, 2])), tf.float32), tf.shape(points))
        return tf.ensure_shape(moved, points.shape)


IDENTITY = Transform(np.eye(3, dtype=np.float32), Form.ALIGNED)


def float_matrix(rows: Sequence[Sequence[Any]]) -> tf.Tensor:
    """A float32 matrix from numbers and scalar tensors of any type."""
    entries = [tf.cast(entry, tf.float32) if tf.is_tensor(entry) else float(entry) for row in rows for entry in row]
    if not any(map(tf.is_tensor, entries)):
        return tf.constant(entries, tf.float32, [len(rows), len(entries) // len(rows)])
    return tf.reshape(tf.convert_to_tensor(entries, tf.float32), [len(rows), -1])


def _is(entry: Any, number: int) -> bool:
    return not tf.is_tensor(entry) and entry == number

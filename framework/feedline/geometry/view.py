"""A canvas, the way to it from the source image, and the part of it that still shows the picture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import select, split_shared
from feedline.geometry.transform import IDENTITY, Transform, float_matrix

SLACK = 1e-3  # pixels of round-off that still count as inside
_NO_CUT = np.array([[0, 0, 1]] * 4, np.float32)


@dataclass(frozen=True, eq=False)
class View:
    """The canvas of one picture, and its *visible region*: the part that shows picture which no crop has removed."""

    size: tuple[Any, Any]
    """The canvas's (height, width): Python ints where known while tracing, else int32 tensors."""
    transform: Transform
    """From the pixels of the source image to those of this canvas."""
    cuts: tuple[tf.Tensor, ...]
    """For each earlier canvas its four edges [4, 3], in source coordinates, so that later steps need not move them."""
    just_cut: bool = False  # the last cut is this very canvas
    _bent: Any = 0  # 1 after a remap, which `transform` leaves out

    @staticmethod
    def of(size: tuple[Any, Any]) -> View:
        """The canvas of a new picture of (height, width) `size`."""
        return View(size, IDENTITY, (_canvas_edges(size),))

    def warp(self, step: Transform, size: tuple[Any, Any], cut: bool) -> View:
        """The next canvas. With `cut`, what falls outside it leaves the visible region for good."""
        transform = self.transform.then(step)
        cuts = (*self.cuts, tf.matmul(_canvas_edges(size), transform.matrix)) if cut else self.cuts
        return replace(self, size=size, transform=transform, cuts=cuts, just_cut=cut)

    def uncut(self) -> View:
        """The same canvas, with all of it showing picture."""
        return replace(self, cuts=(tf.matmul(_canvas_edges(self.size), self.transform.matrix),), just_cut=False)

    def from_source(self) -> tf.Tensor:
        """The matrix from the source image to this canvas. It is NaN after a remap, when there is none."""
        matrix = tf.convert_to_tensor(self.transform.matrix)
        return tf.where(tf.equal(self._bent, 1), np.nan, matrix) if tf.is_tensor(self._bent) or self._bent else matrix

    def edges(self) -> tf.Tensor:
        """[M, 3]: the visible region's edges on this canvas. (a, b, c) keeps the points with a·x + b·y + c >= 0."""
        earlier = tf.concat(self.cuts[: len(self.cuts) - self.just_cut], 0)
        return tf.concat([tf.matmul(earlier, self.transform.inverse().matrix), _canvas_edges(self.size)], 0)

    def contains(self, points: tf.Tensor) -> tf.Tensor:
        """bool [...]: whether each of the points [..., 2], in this canvas's pixels, lies in the visible region."""
        edges = self.edges()
        return tf.reduce_all(tf.tensordot(points, edges[:, :2], [[-1], [1]]) + edges[:, 2] >= -SLACK, -1)

    def merge(self, condition: tf.Tensor, otherwise: View) -> View:
        """This canvas where the bool scalar `condition` is true, else the other."""
        if self is otherwise:
            return self
        shared, mine, theirs = split_shared(self.cuts, otherwise.cuts)
        cuts = (
            *shared,
            *(tf.where(condition, cut, _NO_CUT) for cut in mine),
            *(tf.where(condition, _NO_CUT, cut) for cut in theirs),
        )
        height, width = (select(condition, *pair) for pair in zip(self.size, otherwise.size, strict=True))
        transform = self.transform.merge(condition, otherwise.transform)
        return View((height, width), transform, cuts, False, select(condition, self._bent, otherwise._bent))


def _canvas_edges(size: tuple[Any, Any]) -> tf.Tensor:
    height, width = size
    return float_matrix([[1, 0, 0], [0, 1, 0], [-1, 0, width], [0, -1, height]])

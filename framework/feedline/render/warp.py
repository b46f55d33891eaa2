"""One resampling onto a canvas, and which part of its source it reads. Both renderers follow these rules.

A box on the canvas and a window in the source are int32 [..., 2, 2]: [[left, top], [right, bottom]].
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.geometry.transform import Form, Transform
from feedline.geometry.view import SLACK, View

REACH = {"bilinear": 1, "bicubic": 2}
"""Pillow's filters, and how far each reaches from a sample, in pixels of the coarser of source and canvas."""
_LEVEL = 1e-6  # the slope up to which a line counts as level


@dataclass(frozen=True, eq=False)
class Warp:
    """The source is first averaged over `blocks` of pixels. Each canvas pixel inside `edges` is then sampled where
    `to_source` puts its centre, with the source's border repeated. All others are fill.

    Where the warp only resizes, one of Pillow's filters takes the place of both steps.
    The tensors may be those of a whole batch.
    """

    to_source: Transform
    edges: tf.Tensor
    size: tuple[Any, Any]
    upright: bool  # all edges are known to be level or upright
    filter: str | None = None  # as `pixels.filter`. None averages nothing.

    @staticmethod
    def of(to_source: Transform, view: View, filter: str | None = None) -> Warp:
        return Warp(to_source, view.edges(), view.size, view.transform.form == Form.ALIGNED, filter)

    @property
    def blocks(self) -> tf.Tensor:
        """int32 [..., 2]: how many whole source pixels, along x and y, one canvas pixel spans."""
        matrix = tf.convert_to_tensor(self.to_source.matrix)
        linear = matrix[..., :2, :2]
        if self.to_source.form == Form.PROJECTIVE:  # judged at the centre of the canvas
            centre = tf.cast(tf.stack(self.size[::-1], -1), tf.float32) / 2
            plane, depth = tf.split(moved(matrix, centre)[..., None], [2, 1], -2)
            linear = (linear - plane / depth * matrix[..., 2:, :2]) / depth
        steps = tf.clip_by_value(tf.sqrt(tf.reduce_sum(linear * linear, -1)) + 1e-3, 1.0, 256.0 if self.filter else 1.0)
        if self.filter == "draft":  # powers of two, which a JPEG decoder makes by itself
            steps = tf.round(2 ** tf.floor(tf.math.log(steps) / np.log(2)))
        return tf.cast(steps, tf.int32)

    def shape(self) -> list[int | None]:
        return [side if isinstance(side, int) else None for side in self.size]


def moved(matrix: tf.Tensor, point: tf.Tensor) -> tf.Tensor:
    """[..., rows]: each matrix times (x, y, 1). A product of matrices would round differently for one and for many."""
    x_column, y_column, shift = tf.unstack(matrix, 3, -1)
    x, y = tf.split(point, 2, -1)
    return x_column * x + y_column * y + shift


def is_resize(matrix: tf.Tensor) -> tf.Tensor:
    """Whether it only scales, shifts, mirrors and turns by right angles."""
    a, b, _, d, e, _, g, h, _ = tf.unstack(tf.reshape(tf.abs(matrix), [-1, 9] if matrix.shape.rank > 2 else [9]), 9, -1)
    return (g + h == 0) & (tf.minimum(a + e, b + d) <= _LEVEL * tf.maximum(a + e, b + d))


def pixels_in(box: tf.Tensor) -> tf.Tensor:
    """Of a float box, the pixels whose centres are in it. Still as floats."""
    return tf.floor(box + np.array([[0.5 - SLACK], [0.5 + SLACK]], np.float32))


def sampled_range(matrix: tf.Tensor, box: tf.Tensor, blocks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The lowest and the highest x and y, counted in blocks, at which an affine matrix samples the pixels of a box."""
    start, end = tf.unstack(tf.cast(box, tf.float32), 2, -2)
    rows, scale = matrix[..., :2, :], tf.cast(blocks, tf.float32)
    centre = moved(rows, (start + end) / 2)
    spread = tf.reduce_sum(tf.abs(rows[..., :2]) * ((end - start - 1) / 2)[..., None, :], -1)
    return (centre - spread) / scale, (centre + spread) / scale


def window_around(low: tf.Tensor, high: tf.Tensor, cells: tf.Tensor, reach: Any = 0.5) -> tf.Tensor:
    """The blocks that those samples read, as floats: at least one, and all within the source's `cells` (x, y)."""
    last = tf.cast(cells, tf.float32)
    first = tf.maximum(tf.minimum(tf.floor(low - reach + SLACK), last - 1), 0.0)
    return tf.stack([first, tf.minimum(tf.maximum(tf.math.ceil(high + reach - SLACK), first + 1), last)], -2)

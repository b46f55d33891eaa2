"""The arithmetic of all warps of a batch, done at once and by ops, so that the painter only has to call OpenCV."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from feedline.base.tracing import called, traced_flat
from feedline.geometry.region import row_spans, upright_box
from feedline.geometry.transform import Form, Transform
from feedline.render.job import Warped
from feedline.render.warp import REACH, Warp, is_resize, moved, pixels_in, sampled_range, window_around


class Way(IntEnum):
    """What a warp comes down to."""

    SAME = 0  # it shows all of its input, unmoved
    SHIFT = 1  # by whole pixels
    MIRROR = 2  # likewise, with left and right swapped
    AFFINE = 3
    PERSPECTIVE = 4
    PILLOW = 5  # a resize by one of Pillow's filters


class Placements(NamedTuple):
    """For N warps. Rectangles are left, top, right, bottom."""

    numbers: tf.Tensor
    """int32 [N, 13]: the `Way`; the canvas's height and width; the rectangle of it to paint; the window that it reads
    of its input; and the width and height of the blocks that are averaged."""
    matrices: tf.Tensor
    """float64 [N, 3, 3]: from the rectangle to the window's blocks. As in OpenCV, 0 is the first pixel's centre."""
    windows: tf.Tensor
    """int32 [N, 4]."""
    slanted: tf.Tensor
    """bool [N]: whether the visible region is less than the rectangle."""
    edges: tf.Tensor
    sizes: tf.Tensor


def placements(works: Sequence[Warped], values: Sequence[Sequence[tf.Tensor]]) -> Placements:
    """Of several nodes, one after the other, each with the stacked values of its rows."""
    most = max(each[1].shape[1] for each in values)
    edges = [tf.pad(each[1], [[0, 0], [0, most - each[1].shape[1]], [0, 0]]) for each in values]  # zeros cut nothing
    matrices, sizes, inputs = (tf.concat([each[column] for each in values], 0) for column in (0, 2, 3))
    form = max(Form.AFFINE, *(work.form for work in works))
    filter = next((work.filter for work in works if work.filter), None)  # a warp without one moves nothing
    return called(_placing(form, filter), matrices, tf.concat(edges, 0), sizes, inputs, prunable=True)


def spans_of(placed: Placements, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each warp its place among the results or -1, and the `row_spans` of the slanted warps that are wanted."""
    needed = placed.slanted & wanted
    rows = tf.where(needed)[:, 0]
    height, width = tf.unstack(tf.gather(placed.sizes, rows), 2, 1)
    spans = row_spans(tf.gather(placed.edges, rows), (tf.maximum(tf.reduce_max(height), 0), width[:, None, None]))
    return tf.where(needed, tf.cumsum(tf.cast(needed, tf.int32), exclusive=True), -1), spans


@functools.cache
def _placing(form: Form, filter: str | None) -> Any:
    """Traced once for the process."""
    pairs = tf.TensorSpec([None, 2], tf.int32)
    return traced_flat(
        functools.partial(_place, form, filter),
        tf.TensorSpec([None, 3, 3]),
        tf.TensorSpec([None, None, 3]),
        pairs,
        pairs,
    )


def _place(
    form: Form, filter: str | None, matrices: tf.Tensor, edges: tf.Tensor, sizes: tf.Tensor, inputs: tf.Tensor
) -> Placements:
    canvas, extent = tf.reverse(sizes, [1]), tf.reverse(inputs, [1])
    level = tf.reduce_any(edges[..., :2] == 0, -1, keepdims=True)
    box = pixels_in(tf.reshape(upright_box(tf.where(level, edges, 0.0)), [-1, 2, 2]))
    box = tf.cast(tf.maximum(tf.minimum(box, tf.cast(canvas, tf.float32)[:, None]), 0.0), tf.int32)
    start, end = tf.unstack(box, 2, 1)
    slanted = ~tf.reduce_all(level, [1, 2])

    blocks = Warp(Transform(matrices, form), edges, (*tf.unstack(sizes, 2, 1),), False, filter).blocks
    reach, resized = 0.5, tf.zeros_like(slanted)
    if filter in REACH:
        resized = is_resize(matrices)
        blocks = tf.where(resized[:, None], 1, blocks)
        scale = tf.maximum(tf.reduce_max(tf.abs(matrices[:, :2, :2]), [1, 2]), 1.0)
        reach = tf.where(resized, (REACH[filter] + 0.5) * scale + 1, 0.5)[:, None]
    plane, depth = tf.split(matrices, [2, 1], 1)
    tilted = tf.reduce_any(depth[..., :2] != 0, [1, 2])
    low, high = sampled_range(plane / depth[..., 2:], box, blocks)
    everything = tilted[:, None] | ~tf.math.is_finite(low + high)
    cells = window_around(
        tf.where(everything, 0.0, low), tf.where(everything, 2.0**30, high), -(-extent // blocks), reach
    )
    window = tf.minimum(tf.cast(cells, tf.int32) * blocks[:, None], extent[:, None])

    exact = tf.cast(matrices, tf.float64)
    origin = moved(exact, tf.cast(start, tf.float64) + 0.5)
    plane, depth = tf.split(tf.concat([exact[..., :2], origin[..., None]], -1), [2, 1], 1)
    corner = tf.cast(tf.unstack(cells, 2, 1)[0], tf.float64)[..., None] + 0.5
    to_window = tf.concat([plane / tf.cast(blocks, tf.float64)[..., None] - corner * depth, depth], 1)
    to_window /= tf.where(tilted[:, None, None], np.float64(1), depth[..., 2:])

    def equals(matrix: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(to_window == matrix, [1, 2])

    one_to_one = tf.reduce_all((window[:, 1] - window[:, 0] == end - start) & (blocks == 1), 1)
    last = tf.cast(end - start - 1, tf.float64)[:, :1, None] * np.eye(3, k=2)
    shifted, mirrored = one_to_one & equals(np.eye(3)), one_to_one & equals(last + np.diag([-1.0, 1, 1]))
    same = shifted & ~slanted & tf.reduce_all((end - start == canvas) & (canvas == extent), 1)
    cases = tf.stack([same, shifted, mirrored, ~tilted & ~resized, tilted, resized], 1)
    way = tf.argmax(cases, 1, tf.int32)[:, None]  # the first that holds, in the order of `Way`
    windows = tf.reshape(window, [-1, 4])
    return Placements(
        tf.concat([way, sizes, start, end, windows, blocks], 1), to_window, windows, slanted, edges, sizes
    )

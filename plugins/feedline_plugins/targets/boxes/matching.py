"""Matching boxes to a pyramid of anchors, without the table of all their overlaps.

On a grid, an overlap is one in x times one in y, and both are largest in the cell that holds the box's centre.
That cell gives each box's best IoU with each anchor shape. Only shapes that reach the threshold there are looked
at further, and of those only the grid rows that can reach it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

_FORCED = 2.0  # outranks every IoU


@dataclass(frozen=True)
class Pyramid:
    """One entry for each anchor shape of each level. Anchors are numbered by level, row, column and shape."""

    sizes: np.ndarray  # float32 [S, 2]: width and height
    strides: np.ndarray  # float32 [S, 2]: along x and y
    cells: np.ndarray  # float32 [S, 2]: columns and rows
    numbering: np.ndarray  # int32 [S, 3]: the first anchor's number, and the steps to the next column and row
    count: int

    @staticmethod
    def of(levels: list[tuple[np.ndarray, tuple[int, int], np.ndarray]]) -> Pyramid:
        """From each level's strides along x and y, its (rows, columns), and its anchors' sizes [A, 2]."""
        geometry, numbering, count = [], [], 0
        for strides, (rows, columns), sizes in levels:
            geometry += [(*size, *strides, columns, rows) for size in sizes]
            numbering += [(count + shape, len(sizes), len(sizes) * columns) for shape in range(len(sizes))]
            count += rows * columns * len(sizes)
        sizes, strides, cells = np.split(np.array(geometry, np.float32), 3, 1)
        return Pyramid(sizes, strides, cells, np.array(numbering, np.int32), count)


@dataclass(frozen=True)
class Matches:
    anchors: tf.Tensor  # [M]: those that are not background, each once
    boxes: tf.Tensor  # [M]: the box of each, or -1 for an ignored anchor
    best: tf.Tensor  # [N]: each box's best IoU


def match(
    pyramid: Pyramid, centers: tf.Tensor, sizes: tf.Tensor, wanted: tf.Tensor, low: float, high: float, force: bool
) -> Matches:
    """Anchors from IoU `high` on are positive for `wanted` boxes, and all others from `low` on are ignored.

    An anchor goes to a forced claim before any other, then to the higher IoU, then to the earlier box.
    """
    cells = tf.clip_by_value(tf.floor(centers[:, None] / pyramid.strides), 0.0, pyramid.cells - 1)
    peaks = _overlap((cells + 0.5) * pyramid.strides - centers[:, None], sizes[:, None], pyramid.sizes)
    areas = tf.reduce_prod(sizes, 1, keepdims=True) + pyramid.sizes.prod(1)
    peak_ious = _iou(tf.reduce_prod(peaks, 2), areas)
    best = tf.reduce_max(peak_ious, 1)

    pairs = tf.where(peak_ious >= low)
    box, shape = tf.unstack(pairs, 2, 1)
    size, stride = tf.gather(pyramid.sizes, shape)[..., None], tf.gather(pyramid.strides, shape)[..., None]
    steps = np.arange(pyramid.cells.max(), dtype=np.float32) + 0.5
    overlaps = _overlap(steps * stride - tf.gather(centers, box)[..., None], tf.gather(sizes, box)[..., None], size)
    on_grid = (steps < pyramid.cells[..., None]).astype(np.float32)
    across, down = tf.unstack(overlaps * tf.gather(on_grid, shape), 2, 1)
    area = tf.gather_nd(areas, pairs)[:, None]
    lines = tf.where(_iou(down * tf.gather_nd(peaks, pairs)[:, :1], area) >= low)
    pair, row = tf.unstack(lines, 2, 1)
    table = _iou(tf.gather_nd(down, lines)[:, None] * tf.gather(across, pair), tf.gather(area, pair))
    hits = tf.where(table >= low)
    line, column = tf.unstack(hits, 2, 1)
    pair, ious = tf.gather(pair, line), tf.gather_nd(table, hits)
    anchors = _number(pyramid, tf.gather(shape, pair), tf.stack([column, tf.gather(row, line)], 1))
    box = tf.gather(box, pair)
    claims = tf.where((ious >= high) & tf.gather(wanted, box), ious, 0.0)

    if force:
        forced = tf.where(wanted & (best > 0))[:, 0]
        # Shapes of one area that all hold the box differ only by round-off.
        nearly_best = tf.cast(peak_ious >= best[:, None] * (1 - 1e-6), tf.int32)
        shape = tf.gather(tf.argmax(nearly_best, 1), forced)
        own = _number(pyramid, shape, tf.gather_nd(cells, tf.stack([forced, shape], 1)))
        anchors, box = tf.concat([anchors, own], 0), tf.concat([box, forced], 0)
        claims = tf.concat([claims, tf.gather(best, forced) + _FORCED], 0)
    anchors, group = tf.unique(anchors)
    count = tf.size(anchors)
    top = tf.math.unsorted_segment_max(claims, group, count)
    winners = tf.math.unsorted_segment_min(box, tf.where(claims == tf.gather(top, group), group, -1), count)
    return Matches(anchors, tf.where(top > 0, tf.cast(winners, tf.int32), -1), best)


def _overlap(distance: tf.Tensor, first: Any, second: Any) -> tf.Tensor:
    """Of two intervals with these lengths, whose centres are `distance` apart."""
    return tf.nn.relu(tf.minimum((first + second) * 0.5 - tf.abs(distance), tf.minimum(first, second)))


def _iou(intersection: tf.Tensor, both_areas: tf.Tensor) -> tf.Tensor:
    return intersection / (both_areas - intersection)


def _number(pyramid: Pyramid, shapes: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """The numbers of the anchors of these shapes at these (column, row)."""
    places = tf.pad(tf.cast(cells, tf.int32), [[0, 0], [1, 0]], constant_values=1)
    return tf.reduce_sum(tf.gather(pyramid.numbering, shapes) * places, 1)

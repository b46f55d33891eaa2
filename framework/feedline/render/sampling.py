"""Resampling of any type and any number of channels, at any points. It uses stock ops, under both renderers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tracing import traced_once

NEAREST_BIAS = 2.0**-8  # settles which pixel is nearest when a sample falls exactly between two
_GRID = 256  # samples snap to this part of a pixel, so that a flip or a crop keeps every value exactly


def pixel_centers(size: tuple[Any, Any]) -> tf.Tensor:
    """float32 [height, width, 2]: x and y."""
    height, width = size
    return tf.stack(tf.meshgrid(tf.range(width, dtype=tf.float32), tf.range(height, dtype=tf.float32)), -1) + 0.5


@traced_once
def nearest(planes: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """[h, w, K] from planes [H, W, K] at points [h, w, 2], with the border repeated."""
    return _at(planes, *tf.unstack(tf.cast(points + NEAREST_BIAS, tf.int32), 2, -1))


@traced_once
def bilinear(planes: tf.Tensor, points: tf.Tensor, no_data: float | None) -> tf.Tensor:
    """As `nearest`, which also stands in wherever a blend would take in NaN or the value `no_data`."""
    places = tf.round((points - 0.5) * _GRID) / _GRID
    corner = tf.floor(places)
    x, y = tf.unstack(tf.cast(corner, tf.int32), 2, -1)
    exact = tf.float64 if planes.dtype == tf.int32 else tf.float32
    across, down = tf.split(tf.cast(places - corner, exact), 2, -1)

    def tap(right: int, below: int) -> tf.Tensor:
        values = tf.cast(_at(planes, x + right, y + below), exact)
        return values if no_data is None else tf.where(values == no_data, tf.constant(np.nan, exact), values)

    def between(first: tf.Tensor, second: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return first + (second - first) * share

    blended = between(between(tap(0, 0), tap(1, 0), across), between(tap(0, 1), tap(1, 1), across), down)
    values = tf.cast(blended if planes.dtype.is_floating else tf.round(blended), planes.dtype)
    if no_data is None and not planes.dtype.is_floating:
        return values
    return tf.where(tf.math.is_finite(blended), values, nearest(planes, points))


def collage(parts: Sequence[tf.Tensor], corners: tf.Tensor, size: Sequence[Any]) -> tf.Tensor:
    """[*size, K] from arrays [h, w, K], each laid over those before at its top and left in `corners` [parts, 2]."""
    count = tf.shape(parts[0])[2]
    canvas = tf.zeros([size[0], size[1] * count], parts[0].dtype)  # slicing in two dimensions is the faster
    for part, corner in zip(parts, tf.unstack(corners, len(parts)), strict=True):
        (top, left), (height, width, _) = tf.unstack(corner, 2), tf.unstack(tf.shape(part), 3)
        rows, laid = canvas[top : top + height], tf.reshape(part, [height, width * count])
        band = tf.concat([rows[:, : left * count], laid, rows[:, (left + width) * count :]], 1)
        canvas = tf.concat([canvas[:top], band, canvas[top + height :]], 0)
    return tf.ensure_shape(tf.reshape(canvas, [*size, count]), [None, None, parts[0].shape[-1]])


def _at(planes: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    height, width, count = tf.unstack(tf.shape(planes), 3)
    index = tf.clip_by_value(y, 0, height - 1) * width + tf.clip_by_value(x, 0, width - 1)
    values = tf.gather(tf.reshape(planes, [height * width, count]), index)
    values.set_shape([*x.shape, planes.shape[-1]])
    return values

"""The area that convex shapes share. A shape is the sides [..., 3] that bound it: a x + b y <= c, in float64."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

_FAR = 1e12
_APART = 1e-7  # each side moves out by another multiple of it, so that of two on one line only one counts


def sides_around(corners: tf.Tensor) -> tf.Tensor:
    """[N, K, 3], from corners [N, K, 2] in turn around each shape, either way round."""
    corners = tf.cast(corners, tf.float64)
    normals = tf.math.l2_normalize((tf.roll(corners, -1, 1) - corners)[..., ::-1] * [1, -1], -1)
    normals *= tf.sign(tf.reduce_sum(normals * (corners - tf.reduce_mean(corners, 1, keepdims=True)), -1))[..., None]
    sides = tf.concat([normals, tf.reduce_sum(normals * corners, -1, keepdims=True)], -1)
    flat = tf.reduce_any(tf.reduce_all(normals == 0, -1), 1)[:, None, None]
    return tf.where(flat, np.array([0.0, 0, -1]), sides)  # no point is inside these


def sides_of_boxes(boxes: tf.Tensor) -> tf.Tensor:
    """[N, 4, 3], from xmin, ymin, xmax and ymax."""
    return sides_around(tf.gather(boxes, [[0, 1], [2, 1], [2, 3], [0, 3]], axis=1))


def shared_area(*shapes: tf.Tensor) -> tf.Tensor:
    """[N]. It sums the triangles between the origin and what is left of each side inside all the others."""
    sides = tf.concat(shapes, 1)
    normals, offsets = sides[..., :2], sides[..., 2] + _APART * np.arange(sides.shape[1])
    along = tf.matmul(normals[..., ::-1] * [-1, 1], normals, transpose_b=True)
    room = offsets[:, None] - offsets[..., None] * tf.matmul(normals, normals, transpose_b=True)
    parallel = tf.abs(along) < 1e-14
    ends = room / along
    start = tf.reduce_max(tf.where(~parallel & (along < 0), ends, -_FAR), -1)
    end = tf.reduce_min(tf.where(~parallel & (along > 0), ends, _FAR), -1)
    outside = tf.reduce_any(parallel & (room + np.eye(sides.shape[1]) < 0), -1)
    return tf.reduce_sum(tf.where(outside, tf.zeros_like(end), tf.maximum(end - start, 0) * offsets), -1) / 2

"""Oriented boxes [..., 5]: centre x, y, width, height, and angle in radians, clockwise on the screen."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
_SLACK = 1e-3  # pixels of round-off that still count as inside
_FAR = 1e30


def corners_of(boxes: Any) -> tf.Tensor:
    """[..., 4, 2], clockwise from the corner that is the top left one at angle 0."""
    boxes = tf.cast(boxes, tf.float32)
    return boxes[..., None, :2] + tf.matmul(_SIGNS * boxes[..., None, 2:4] / 2, _axes(boxes[..., 4]))


def around_corners(corners: Any) -> tf.Tensor:
    """The smallest boxes around convex quadrilaterals [..., 4, 2]. The width lies along the first side, or near it."""
    corners = tf.cast(corners, tf.float32)
    sides = tf.roll(corners, -1, -2) - corners
    angles = tf.atan2(sides[..., 1], sides[..., 0])
    angles -= tf.round((angles - angles[..., :1]) / (math.pi / 2)) * (math.pi / 2)
    # The smallest box lies along one of the sides.
    boxes = around_points(corners[..., None, :, :], tf.constant(True), angles)
    best = tf.one_hot(tf.argmin(boxes[..., 2] * boxes[..., 3], -1), 4)
    return tf.reduce_sum(boxes * best[..., None], -2)


def around_points(points: tf.Tensor, counted: tf.Tensor, angles: tf.Tensor) -> tf.Tensor:
    """The boxes at these angles around those of the points [..., P, 2] that are `counted`. Zeros where none is."""
    angles = (angles + math.pi / 2) % math.pi - math.pi / 2
    axes = _axes(angles)
    along = tf.matmul(points, axes, transpose_b=True)
    low = tf.reduce_min(tf.where(counted[..., None], along, _FAR), -2)
    high = tf.reduce_max(tf.where(counted[..., None], along, -_FAR), -2)
    centers = tf.reduce_sum((low + high)[..., None] / 2 * axes, -2)
    return tf.where(low[..., :1] <= high[..., :1], tf.concat([centers, high - low, angles[..., None]], -1), 0.0)


def visible_points(corners: tf.Tensor, edges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Points [N, P, 2], and which of them [N, P] are corners of the part of each quadrilateral inside `edges` [M, 3].

    They are the crossings of any two of the 4 + M lines that lie inside all the others.
    """
    ends = tf.pad(tf.cast(corners, tf.float64), [[0, 0], [0, 0], [0, 1]], constant_values=1)
    sides = tf.linalg.cross(ends, tf.roll(ends, -1, 1))
    sides *= tf.sign(tf.reduce_sum(sides[..., 2:], 1, keepdims=True))  # inward, also for corners that were mirrored
    lines = tf.concat([sides, tf.tile(tf.cast(edges, tf.float64)[None], [tf.shape(ends)[0], 1, 1])], 1)
    lines = tf.math.divide_no_nan(lines, tf.norm(lines[..., :2], axis=-1, keepdims=True))
    first, second = np.triu_indices(4 + edges.shape[0], 1)
    crossings = tf.linalg.cross(tf.gather(lines, first, axis=1), tf.gather(lines, second, axis=1))
    points = tf.math.divide_no_nan(crossings, crossings[..., 2:])
    inside = tf.reduce_all(tf.matmul(points, lines, transpose_b=True) >= -_SLACK, -1)
    has_area = tf.reduce_sum(sides[..., 2], 1, keepdims=True) > 0
    return tf.cast(points[..., :2], tf.float32), inside & has_area & (tf.abs(crossings[..., 2]) > 1e-6)


def _axes(angles: tf.Tensor) -> tf.Tensor:
    """[..., 2, 2]: the directions of the width and of the height, as rows."""
    cos, sin = tf.cos(angles), tf.sin(angles)
    return tf.stack([tf.stack([cos, sin], -1), tf.stack([-sin, cos], -1)], -2)

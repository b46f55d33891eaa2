"""What lies inside a convex region, which is given by its edges [..., M, 3]."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.geometry.tight import CORNERS, around_points
from feedline.geometry.transform import Form, Transform
from feedline.geometry.view import SLACK, View

_FAR = 1e30
_ALONG = np.linspace(0, 1, 33)
_OUTLINE = np.array([point for t in _ALONG for point in ((t, 0), (t, 1), (0, t), (1, t))], np.float32)


def row_spans(edges: tf.Tensor, size: tuple[Any, Any]) -> tf.Tensor:
    """int32 [..., 2, height]: each pixel row's first column inside, and the column after its last."""
    height, width = size
    a, b, c = tf.split(edges, 3, axis=-1)
    a += 1e-9  # no division by 0: a horizontal edge then has the whole row inside or outside
    crossing, bound = (b * (tf.range(height, dtype=tf.float32) + 0.5) + (c + SLACK)) / -a, tf.sign(a) * _FAR
    first, last = tf.reduce_max(tf.minimum(crossing, bound), -2), tf.reduce_min(tf.maximum(crossing, bound), -2)
    columns = tf.floor(tf.stack([first, last], -2) + 0.5)
    return tf.cast(tf.clip_by_value(columns, 0.0, tf.cast(width, tf.float32)), tf.int32)


def shown(edges: tf.Tensor, size: tuple[Any, Any]) -> tf.Tensor:
    """bool [height, width]: the pixels inside."""
    first, end = tf.unstack(row_spans(edges, size)[..., None], 2)
    columns = tf.range(size[1])
    return (columns >= first) & (columns < end)


def covers(where: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Whether each of the points [..., 2] lies on a true pixel of `where` [H, W]."""
    cells, last = tf.cast(tf.floor(points[..., ::-1]), tf.int32), tf.shape(where) - 1
    within = tf.clip_by_value(cells, 0, last)
    return tf.gather_nd(where, within) & tf.reduce_all(within == cells, -1)


def window(view: View) -> tf.Tensor:
    """The box around the visible region."""
    if view.transform.form == Form.ALIGNED:
        return upright_box(view.edges())
    return _bounds(tf.cast(view.edges()[None], tf.float64))[0]


def upright_box(edges: tf.Tensor) -> tf.Tensor:
    """[..., 4]: the region itself, where all its edges are level or upright."""
    normals, offsets = tf.split(edges, [2, 1], -1)
    normals = tf.concat([normals, -normals], -1)
    limits = tf.reduce_min(tf.where(normals > 0, offsets / normals, _FAR), -2)
    return limits * np.array([-1, -1, 1, 1], np.float32)


def moved_boxes(boxes: tf.Tensor, transform: Transform) -> tf.Tensor:
    """The boxes around the moved corners of boxes [..., 4]."""
    if transform.form == Form.CURVED:  # sides bend, so points along them stand in
        corners = transform.apply(boxes[..., None, :2] + _OUTLINE * (boxes[..., None, 2:] - boxes[..., None, :2]))
    else:
        pattern = [[0, 1], [2, 3]] if transform.form == Form.ALIGNED else CORNERS
        corners = transform.apply(tf.gather(boxes, pattern, axis=-1))
    return around_points(corners)


def visible_boxes(boxes: tf.Tensor, transform: Transform, view: View) -> tf.Tensor:
    """The box around the visible part of each moved box. It has no area where nothing is visible."""
    if max(transform.form, view.transform.form) in (Form.ALIGNED, Form.CURVED):
        limits = window(view)
        low, high = tf.unstack(tf.gather(limits, [[0, 1, 0, 1], [2, 3, 2, 3]]))
        return tf.minimum(tf.maximum(moved_boxes(boxes, transform), low), high)
    flat = tf.cast(tf.reshape(boxes, [-1, 4]), tf.float64)
    normals = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]], np.float64)
    offsets = np.array([[0, 0, -1], [0, 0, -1], [0, 0, 1], [0, 0, 1]], np.float64)
    sides = tf.matmul(normals + flat[..., None] * offsets, tf.linalg.inv(tf.cast(transform.matrix, tf.float64)))
    region = tf.tile(tf.cast(view.edges(), tf.float64)[None], [tf.shape(flat)[0], 1, 1])
    result = tf.reshape(_bounds(tf.concat([sides, region], 1)), tf.shape(boxes))
    result.set_shape(boxes.shape)
    return result


def _bounds(edges: tf.Tensor) -> tf.Tensor:
    """The boxes around convex regions [N, M, 3], or zeros for an empty one.

    Each edge's line is cut by all the other edges; the ends of what remains are the region's corners.
    """
    normals, offsets = tf.split(edges, [2, 1], -1)
    scale = tf.math.reciprocal_no_nan(tf.sqrt(tf.reduce_sum(normals * normals, -1, keepdims=True)))
    normals, offsets = normals * scale, offsets * scale
    origins, directions = -offsets * normals, tf.reverse(normals, [-1]) * np.array([1, -1], np.float64)
    approach = tf.matmul(directions, normals, transpose_b=True) + 1e-14  # no division by 0 for parallel edges
    crossing = (tf.matmul(origins, normals, transpose_b=True) + tf.linalg.matrix_transpose(offsets + 1e-6)) / -approach
    far = np.float64(_FAR)
    bound = tf.sign(approach) * far
    start = tf.reduce_max(tf.minimum(crossing, bound), -1, keepdims=True)
    stop = tf.reduce_min(tf.maximum(crossing, bound), -1, keepdims=True)
    exists = (start <= stop) & (stop < far)  # an edge that cuts nothing has no ends
    first, second = origins + start * directions, origins + stop * directions
    low = tf.reduce_min(tf.where(exists, tf.minimum(first, second), far), 1)
    high = tf.reduce_max(tf.where(exists, tf.maximum(first, second), -far), 1)
    boxes = tf.where(tf.reduce_any(exists, 1), tf.concat([low, high], -1), np.float64(0))
    return tf.maximum(tf.cast(boxes, tf.float32), 0.0)

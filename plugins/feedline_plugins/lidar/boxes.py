"""What lies in and touches 3D boxes. Points are tested one box at a time, so memory grows with the points alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

import feedline


def count_inside(points: tf.Tensor, boxes: feedline.Boxes3D) -> tf.Tensor:
    """int32 [N]: how many of the points [P, 3] each box holds."""
    inside = _tester(points)
    return tf.map_fn(
        lambda box: tf.reduce_sum(tf.cast(inside(box), tf.int32)),
        _shapes(boxes),
        fn_output_signature=tf.TensorSpec([], tf.int32),
        parallel_iterations=1,
    )


def inside_any(points: tf.Tensor, boxes: feedline.Boxes3D) -> tf.Tensor:
    """bool [P]: whether each point lies in a box."""
    inside, none = _tester(points), tf.zeros_like(points[:, 0], tf.bool)
    return tf.foldl(lambda found, box: found | inside(box), _shapes(boxes), none, parallel_iterations=1)


def overlap(some: feedline.Boxes3D, others: feedline.Boxes3D) -> tf.Tensor:
    """bool [N, M]: which pairs of boxes overlap, seen from above."""
    apart = _beyond_a_side(some, others) | tf.transpose(_beyond_a_side(others, some))
    return ~apart & some.known()[:, None] & others.known()


def _beyond_a_side(boxes: feedline.Boxes3D, others: feedline.Boxes3D) -> tf.Tensor:
    frames, half = boxes.frames()[:, :2], boxes.value[:, None, 3:5] / 2
    corners = tf.einsum("nij,mcj->nmci", frames[..., :3], others.corners()[:, :4]) + frames[:, None, None, :, 3]
    return tf.reduce_any((tf.reduce_min(corners, 2) > half) | (tf.reduce_max(corners, 2) < -half), -1)


def _shapes(boxes: feedline.Boxes3D) -> tuple[tf.Tensor, tf.Tensor]:
    return boxes.frames(), boxes.value[:, 3:6] / 2


def _tester(points: tf.Tensor) -> Callable[[Sequence[tf.Tensor]], tf.Tensor]:
    columns = tf.pad(tf.transpose(points), [[0, 1], [0, 0]], constant_values=1)

    def inside(box: Sequence[tf.Tensor]) -> tf.Tensor:
        frame, half = box
        x, y, z = tf.unstack(tf.abs(tf.matmul(frame, columns)), 3)
        return (x <= half[0]) & (y <= half[1]) & (z <= half[2])

    return inside

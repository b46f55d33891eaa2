"""Areas of boxes."""

from __future__ import annotations

from dataclasses import replace

import tensorflow as tf

import feedline


def area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.maximum(boxes[..., 2:] - boxes[..., :2], 0), -1)


def intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The area that boxes [..., 4] share, with broadcasting."""
    sides = tf.minimum(first[..., 2:], second[..., 2:]) - tf.maximum(first[..., :2], second[..., :2])
    return tf.reduce_prod(tf.maximum(sides, 0), -1)


def visible_share(example: feedline.Example, name: str) -> tf.Tensor:
    """How much of each box the waiting geometry leaves on the picture."""
    boxes = replace(example.find(feedline.Boxes)[name], ellipse=False, masks=None)
    return tf.math.divide_no_nan(area(boxes.resolve(example).value), area(boxes.uncut()))

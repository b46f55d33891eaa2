"""Areas of boxes, and the fields that outline objects."""

from __future__ import annotations

import tensorflow as tf

import feedline


def area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.maximum(boxes[..., 2:] - boxes[..., :2], 0), -1)


def intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The area that boxes [..., 4] share, with broadcasting."""
    sides = tf.minimum(first[..., 2:], second[..., 2:]) - tf.maximum(first[..., :2], second[..., :2])
    return tf.reduce_prod(tf.maximum(sides, 0), -1)


def outlines(example: feedline.Example, name: str) -> feedline.Planar:
    """The resolved field, which must be of a kind that outlines objects, such as boxes or oriented boxes."""
    found = example.field(name, feedline.Field)
    if not isinstance(found, feedline.Planar) or not found.has_outline:
        raise feedline.ConfigError(f"needs Boxes in field {name!r}, which holds {type(found).__name__}.")
    return found


def instance_outlines(example: feedline.Example) -> list[str]:
    """The names of the view's fields whose outlines decide which instances stay."""
    found = example.find(feedline.Planar).items()
    return [
        name
        for name, each in found
        if each.has_outline and getattr(each, "drops", True) and each.view == example.view and len(each.axes) == 1
    ]

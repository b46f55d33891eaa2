"""Reading stored boxes, for all formats that have them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import feedline

ROUND_OFF = 0.01  # the share of an image's side by which a box may overshoot it and still just be clipped


def pixel_boxes(normalised: tf.Tensor, keys: Sequence[str], size: tuple[Any, Any], repair: bool = False) -> tf.Tensor:
    """Checked boxes in pixels, from xmin, ymin, xmax, ymax as shares of the image. `keys` names those columns.

    They may still overshoot the image by `ROUND_OFF`: see `trimmed`. `repair` is `data.repair_boxes`. With it nothing
    is checked, since the engine then repairs what formats return.
    """
    if not repair:
        problem = "the value {} is not between 0 and 1. Is it in pixels, or divided by the wrong image size?"
        check_boxes(normalised, tf.abs(normalised - 0.5) <= 0.5 + ROUND_OFF, keys, problem, normalised)
    return normalised * extent_of(size)


def check_boxes(boxes: tf.Tensor, inside: tf.Tensor, keys: Sequence[str], problem: str, *shown: Any) -> None:
    """That all sides are `inside`, or else `problem`, and that none is inverted. `shown` starts with stored values."""
    remedy = "Fix the record, or set `data.repair_boxes=true`."
    feedline.check(inside, keys, f"{problem} {remedy}", *shown)
    low, high = sides = tf.split(boxes, 2, 1)
    stored = sides if shown[0] is boxes else tf.split(shown[0], 2, 1)
    feedline.check(low <= high, keys[:2], f"the minimum {{}} is above the maximum {{}}. {remedy}", *stored)


def box_fault(shares: Sequence[float], reach: float = ROUND_OFF) -> str | None:
    """The same check for an importer, which names the label file: what is wrong with one box, if anything."""
    if any(map(math.isnan, shares)):
        return "holds NaN"
    if shares[0] > shares[2] or shares[1] > shares[3]:
        return "has a minimum above its maximum"
    return "reaches out of the image" if any(abs(share - 0.5) > 0.5 + reach for share in shares) else None


def trimmed(example: feedline.Example, record: feedline.Record) -> feedline.Example:
    """A format's example with its checked boxes cut to their image, and counted where that changes them."""
    if record.settings.data.repair_boxes:
        return example
    for name, boxes in example.find(feedline.Boxes).items():
        inside = tf.clip_by_value(boxes.value, 0.0, extent_of(example.views[str(boxes.view)].size))
        changed = tf.reduce_sum(tf.cast(tf.reduce_any(inside != boxes.value, -1), tf.int32))
        example = example.set(**{name: inside}).count("trimmed_boxes", changed)
    return example


def extent_of(size: tuple[Any, Any]) -> tf.Tensor:
    """A (height, width) as the float32 limits of xmin, ymin, xmax and ymax."""
    return tf.cast(tf.stack([*size[::-1]] * 2), tf.float32)

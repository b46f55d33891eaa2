"""Reading stored boxes, for all formats that have them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import feedline

ROUND_OFF = 0.01  # the share of an image's side by which a box may overshoot it and still just be clipped


def pixel_boxes(normalised: tf.Tensor, keys: Sequence[str], size: tuple[Any, Any], repair: bool = False) -> tf.Tensor:
    """Checked boxes in pixels, from xmin, ymin, xmax, ymax as shares of the image. `keys` names those columns.

    `repair` is `data.repair_boxes`. With it nothing is checked, since the engine then repairs what formats return.
    """
    height, width = (tf.cast(side, tf.float32) for side in size)
    extent = tf.stack([width, height, width, height])
    if repair:
        return normalised * extent
    remedy = "Fix the record, or set `data.repair_boxes=true`."
    problem = f"the value {{}} is not between 0 and 1. Is it in pixels, or divided by the wrong image size? {remedy}"
    feedline.check(tf.abs(normalised - 0.5) <= 0.5 + ROUND_OFF, keys, problem, normalised)
    low, high = normalised[:, :2], normalised[:, 2:]
    feedline.check(low <= high, keys[:2], f"the minimum {{}} is above the maximum {{}}. {remedy}", low, high)
    return tf.clip_by_value(normalised, 0.0, 1.0) * extent

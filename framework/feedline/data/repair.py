"""`data.repair_boxes`."""

from __future__ import annotations

import tensorflow as tf

from feedline.example.example import Example
from feedline.example.planar import Boxes


def repair_boxes(example: Example) -> Example:
    """Swap inverted sides and clip to the image. An instance whose box holds NaN or has no area left is dropped."""
    for name, found in example.find(Boxes).items():
        if found.view is None or found.view not in example.views:
            continue
        stored = example[name]
        extent = tf.cast(tf.stack([*example.views[found.view].size[::-1]] * 2), tf.float32)
        low, high = stored[..., :2], stored[..., 2:]
        sound = tf.clip_by_value(tf.concat([tf.minimum(low, high), tf.maximum(low, high)], -1), 0.0, extent)
        sound = tf.where(tf.reduce_any(tf.math.is_nan(stored), -1, keepdims=True), 0.0, sound)
        changed = tf.math.count_nonzero(tf.reduce_any(sound != stored, -1))
        example = example.set(**{name: sound}).count("repaired_boxes", changed)
        if (survivors := example.fields[name].survivors()) is not None:
            example = example.keep(found.axes[0], survivors)
    return example

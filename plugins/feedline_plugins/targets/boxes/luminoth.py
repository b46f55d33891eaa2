"""The tensors that Luminoth hands to its models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import tensorflow as tf

import feedline

_ROUND_OFF = 1e-3  # added before rounding down, so that 11.9999 pixels become 12


@dataclass(frozen=True)
class Luminoth(feedline.Target):
    """`image` as float32 from 0 to 255, and `bboxes` in place of `boxes` and `classes`.

    `bboxes` is int32 [N, 5]: xmin, ymin, xmax and ymax in pixels, rounded down, and the class id.
    """

    def prepare(self, data: feedline.Survey) -> Self:
        classes = data.field("classes", feedline.Classes)
        if classes.soft or classes.axes != data.field("boxes", feedline.Boxes).axes:
            raise feedline.ConfigError("needs one class id for each box, and not the soft labels of mixed rows.")
        return self

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        corners = tf.cast(labels["boxes"] + _ROUND_OFF, tf.int32)
        bboxes = tf.concat([corners, tf.cast(labels["classes"], tf.int32)[..., None]], -1)
        others = {name: value for name, value in labels.items() if name not in ("boxes", "classes")}
        return {**features, "image": tf.cast(features["image"], tf.float32)}, {**others, "bboxes": bboxes}

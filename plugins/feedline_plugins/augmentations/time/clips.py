"""Steps for video."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf
from pydantic import PositiveInt

import feedline


@dataclass(frozen=True)
class SampleFrames(feedline.Augmentation):
    """Take some frames of a clip, with all that lies on its axis. Only those are decoded. Evaluation takes the middle.

    A clip that is too short repeats frames, and `count_repeated_frames` says how many.
    """

    count: PositiveInt = 8
    """How many frames to take."""
    stride: PositiveInt | Literal["spread"] = 1
    """The distance between them, from a random start. `spread` draws one from each of `count` equal parts."""
    axis: str = "time"
    """The clip's axis."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self._at(example, rng.uniform(shape=[self.count] if self.stride == "spread" else []))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self._at(example, 0.5)

    def _at(self, example: feedline.Example, position: Any) -> feedline.Example:
        if not any(self.axis in found.axes for found in example.find(feedline.Raster).values()):
            raise feedline.ConfigError(f"needs a clip: an image with the axis {self.axis!r}.")
        length, steps = example.length(self.axis), tf.range(self.count, dtype=tf.float32)
        span = tf.cast(length, tf.float32)
        if self.stride == "spread":
            places = (steps + position) * span / self.count
        else:
            places = tf.floor(position * tf.maximum(span - (self.count - 1) * self.stride, 1)) + steps * self.stride
        frames = tf.minimum(tf.cast(places, tf.int32), length - 1)
        return example.take(self.axis, frames).count(
            "repeated_frames", tf.math.count_nonzero(frames[1:] == frames[:-1])
        )

"""Rotation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import tensorflow as tf
from pydantic import FiniteFloat

import feedline
from feedline_plugins.augmentations.ranges import Range


@dataclass(frozen=True)
class Rotate(feedline.Augmentation):
    """Turn the picture about its centre. Positive angles turn it counter-clockwise."""

    degrees: FiniteFloat | Range = 10.0
    """The largest angle in either direction, or a range."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        low, high = self.degrees if isinstance(self.degrees, tuple) else (-self.degrees, self.degrees)
        angle = rng.uniform(low, high) * (math.pi / 180)
        cos, sin = tf.cos(angle), tf.sin(angle)
        y, x = (side / 2 for side in example.extent)
        return example.warp([[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]])

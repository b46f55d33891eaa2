"""Noise on box labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat

import feedline

_OUTWARD = np.array([-1, -1, 1, 1], np.float32)


@dataclass(frozen=True)
class JitterBoxes(feedline.Augmentation):
    """Move each edge of each box by a random distance. A box keeps its centre inside it, and stays on the picture."""

    amount: NonNegativeFloat = 0.05
    """The largest distance, as a share of the box's width or height."""
    pixels: NonNegativeFloat = 0.0
    """Added to the largest distance, in pixels of the present canvas."""
    direction: Literal["both", "outward", "inward"] = "both"
    """Which way edges move."""
    field: str = "boxes"
    """The boxes to change."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        example = example.settle()
        boxes = example.field(self.field, feedline.Boxes).value
        sides = tf.concat([boxes[..., 2:] - boxes[..., :2]] * 2, -1)
        low, high = {"both": (-1.0, 1.0), "outward": (0.0, 1.0), "inward": (-1.0, 0.0)}[self.direction]
        growth = rng.uniform(low, high, tf.shape(boxes)) * (self.amount * sides + self.pixels)
        room = tf.maximum((example.window() - boxes) * _OUTWARD, 0.0)
        return example.set(**{self.field: boxes + tf.clip_by_value(growth, -0.45 * sides, room) * _OUTWARD})

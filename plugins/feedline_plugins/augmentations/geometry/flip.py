"""Mirroring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import feedline


@dataclass(frozen=True)
class Flip(feedline.Augmentation):
    """Mirror the picture. Paired keypoints change places, with all that belongs to them."""

    p: feedline.Fraction = 0.5
    direction: Literal["horizontal", "vertical"] = "horizontal"
    """Either one turns a left hand into a right one."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        height, width = example.size
        matrix = [[-1, 0, width], [0, 1, 0]] if self.direction == "horizontal" else [[1, 0, 0], [0, -1, height]]
        return example.warp(matrix, cut=False)

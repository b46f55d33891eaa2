"""Mirroring."""

from __future__ import annotations

from dataclasses import dataclass

import feedline


@dataclass(frozen=True)
class Flip(feedline.Augmentation):
    """Mirror left and right. Paired keypoints change places, with all that belongs to them."""

    p: feedline.Fraction = 0.5

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        _, width = example.size
        return example.warp([[-1, 0, width], [0, 1, 0]], cut=False).mirror()

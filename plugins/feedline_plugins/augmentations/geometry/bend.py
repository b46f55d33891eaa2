"""Warps that are no matrix. Each costs a render, and results can no longer be mapped back to the source."""

from __future__ import annotations

import math
from dataclasses import dataclass

import tensorflow as tf
from pydantic import NonNegativeFloat, PositiveFloat

import feedline
from feedline_plugins.augmentations.ranges import Spread, ends

_WAVES, _ROUNDS = 4, 12
# The most that the shift may change from one pixel to the next. At 1 the picture could fold over itself, and near 1
# the iteration that moves labels would need more rounds.
_STEEPEST = 0.6
_STRONGEST_LENS = 0.25  # a stronger lens cannot be inverted at the picture's corners


@dataclass(frozen=True)
class Elastic(feedline.Augmentation):
    """Push the picture about smoothly, as if it were of rubber: by the mean of four waves in random directions."""

    amount: NonNegativeFloat = 0.04
    """The farthest that a point can move, as a share of the shorter side."""
    wavelength: PositiveFloat = 0.5
    """The length of the shortest waves, as such a share. The longest are twice that."""

    def __post_init__(self) -> None:
        if self.amount > (most := _STEEPEST * self.wavelength / math.tau):
            problem = f"could fold the picture. Keep it below {most:.3g}, or raise `wavelength`."
            raise feedline.ConfigError(problem, "amount")

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        side = tf.minimum(*example.extent)
        headings, pushes, phases = tf.unstack(rng.uniform(0.0, math.tau, [3, _WAVES]), 3)
        lengths = rng.uniform(self.wavelength, 2 * self.wavelength, [_WAVES]) * side
        waves = tf.stack([tf.cos(headings), tf.sin(headings)]) * (math.tau / lengths)
        shifts = tf.stack([tf.cos(pushes), tf.sin(pushes)], 1) * (self.amount * side / _WAVES)

        def shift(points: tf.Tensor) -> tf.Tensor:
            return tf.matmul(tf.sin(tf.matmul(points, waves) + phases), shifts)

        # Every pixel needs the map from the result to the source, so that one is the formula. Only labels need the
        # opposite map, which is found by iteration.
        def forward(points: tf.Tensor) -> tf.Tensor:
            moved = points
            for _ in range(_ROUNDS):
                moved = points - shift(moved)
            return moved

        return example.remap(forward, lambda points: points + shift(points))


@dataclass(frozen=True)
class Lens(feedline.Augmentation):
    """Bend the picture about its centre as a lens does.

    The point at the distance r from the centre shows what was at r / (1 - amount · r²), with 1 at the corners.
    """

    amount: Spread = 0.15
    """The most in either direction, or a range, within ±0.25. Positive is a barrel, and negative a pincushion."""

    def __post_init__(self) -> None:
        if max(map(abs, ends(self.amount))) > _STRONGEST_LENS:
            raise feedline.ConfigError(f"must lie within ±{_STRONGEST_LENS}.", "amount")

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        center = tf.stack(example.extent[::-1]) / 2
        strength = rng.uniform(*ends(self.amount)) / tf.reduce_sum(center * center)

        def bend(offsets: tf.Tensor) -> tf.Tensor:
            return tf.matmul(offsets * offsets, tf.fill([2, 1], strength))

        def forward(points: tf.Tensor) -> tf.Tensor:
            return center + (points - center) * 2 / (1 + tf.sqrt(tf.nn.relu(1 + 4 * bend(points - center))))

        return example.remap(forward, lambda points: center + (points - center) / (1 - bend(points - center)))

"""Several rows of one picture. Metrics, `predict` and an exported model merge their results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

import tensorflow as tf
from pydantic import Field

import feedline


@dataclass(frozen=True)
class Tiles(feedline.Augmentation):
    """Cut a large picture into windows of one size, at its own resolution. It goes before all random steps.

    Evaluation gives a grid. Training gives as many rows, each a window at a random place.
    """

    example_options = {"size": [192, 192]}  # noqa: RUF012

    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`. A smaller picture is filled at the bottom and right."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    """The least share of a side that neighbours have in common. An object that fits into it is whole in some tile."""

    def rows(self, example: feedline.Example) -> tf.Tensor:
        return tf.reduce_prod(self._grid(example)[1])

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        room = tf.cast(self._grid(example)[0], tf.float32)
        return self._window(example, tf.minimum(tf.floor((room + 1) * rng.uniform(shape=[2])), room))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        room, counts = self._grid(example)
        part = tf.cast(example.row.part, tf.int32)
        place = tf.stack([part // counts[1], part % counts[1]])
        return self._window(example, tf.cast(place * room // tf.maximum(counts - 1, 1), tf.float32))

    def _grid(self, example: feedline.Example) -> tuple[tf.Tensor, tf.Tensor]:
        """Down and across: how far a window can move, and how many the grid has."""
        size = self.size or example.image_size
        room = tf.maximum(tf.stack(example.size) - size, 0)
        return room, 1 - (-room // [max(int(side * (1 - self.overlap)), 1) for side in size])

    def _window(self, example: feedline.Example, corner: tf.Tensor) -> feedline.Example:
        top, left = tf.unstack(-corner, 2)
        return example.warp([[1, 0, left], [0, 1, top]], self.size or example.image_size, may_mirror=False)


@dataclass(frozen=True)
class FlipTest(feedline.Augmentation):
    """In evaluation, give each picture twice: as it is, and mirrored.

    At the end of a chain it mirrors the padding too. Put it first if the model needs that on the right.
    """

    only: Literal["train", "eval"] | None = "eval"
    direction: Literal["horizontal", "vertical"] = "horizontal"
    """As in `flip`."""

    def rows(self, example: feedline.Example) -> tf.Tensor:
        return tf.constant(2)

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        height, width = example.size
        matrix = [[-1, 0, width], [0, 1, 0]] if self.direction == "horizontal" else [[1, 0, 0], [0, -1, height]]
        return example.when(tf.equal(example.row.part, 1), lambda each: each.warp(matrix, cut=False))

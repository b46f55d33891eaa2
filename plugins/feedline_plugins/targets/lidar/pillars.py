"""Points grouped into upright columns, as PointPillars takes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat, PositiveInt

import feedline
from feedline_plugins.lidar.grid import KITTI_RANGE, Grid, Range3D, scatter


@dataclass(frozen=True)
class Pillars(feedline.Target):
    """Group the points by the ground cell that they stand on.

    Adds the features `pillar_points` [B, pillars, points, 3 + F], `pillar_sizes` [B, pillars], `pillar_cells`
    [B, pillars, 2] (the row along y and the column along x) and `num_pillars` [B]. Pillars, and the points in
    each, come in the order of the cloud, and the first ones are kept. All that is left out is counted.
    """

    range: Range3D = KITTI_RANGE
    """[xmin, ymin, zmin, xmax, ymax, zmax] in metres. A maximum itself is outside."""
    cell: PositiveFloat = 0.16
    """A cell's side in metres. It must divide the range."""
    max_pillars: PositiveInt = 16000
    """The most pillars in a row."""
    max_points: PositiveInt = 32
    """The most points in a pillar."""
    points: str = "points_xyz"
    """The field of the points."""
    features: tuple[str, ...] = ("points_feature",)
    """The features [points, n] to append to x, y and z."""

    def __post_init__(self) -> None:
        self.grid  # noqa: B018  (making it checks the options)

    @property
    def grid(self) -> Grid:
        return Grid(self.range, self.cell)

    def __call__(self, example: feedline.Example) -> feedline.Example:
        points = example.field(self.points, feedline.Points3D)
        # Points outside the grid have the number -1. One more -1 in front makes them group 0, even if there are none.
        numbers, groups, sizes = tf.unique_with_counts(tf.concat([[-1], self.grid.numbers(points.value)], 0))
        kept = tf.minimum(sizes[1 : self.max_pillars + 1], self.max_points)
        made = {
            "pillar_cells": feedline.pad_or_clip(self.grid.cells(numbers[1:]), [self.max_pillars]),
            "pillar_sizes": feedline.pad_or_clip(kept, [self.max_pillars]),
            "pillar_starts": feedline.pad_or_clip(tf.cumsum(sizes), [self.max_pillars]),
            "num_pillars": tf.size(kept),
        }
        each = {"pillar_groups": groups[1:], "pillar_places": _sorted_places(groups, tf.size(sizes))[1:]}
        return (
            example.set(**{name: feedline.Field(value, role="feature") for name, value in made.items()})
            .set(**{name: feedline.Field(value, points.axes, role="feature") for name, value in each.items()})
            .count("points_out_of_range", sizes[0] - 1)
            .count("surplus_pillars", tf.size(sizes) - 1 - tf.size(kept))
            .count("surplus_points", tf.size(groups) - sizes[0] - tf.reduce_sum(kept))
        )

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        cloud = [tf.cast(features[name], tf.float32) for name in (self.points, *self.features)]
        values = tf.concat([each if each.shape.rank == 3 else each[..., None] for each in cloud], -1)
        features = dict(features)
        groups, places, starts = (features.pop(f"pillar_{name}") for name in ("groups", "places", "starts"))
        pillar = tf.clip_by_value(groups - 1, 0, self.max_pillars - 1)
        turn = places - tf.gather(starts, pillar, batch_dims=1)
        slots = tf.where((pillar == groups - 1) & (turn < self.max_points), pillar * self.max_points + turn, -1)
        dense = scatter(values, slots, self.max_pillars * self.max_points)
        features["pillar_points"] = tf.reshape(dense, [-1, self.max_pillars, self.max_points, values.shape[-1]])
        return features, labels

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        sizes = np.zeros(self.grid.shape)
        np.add.at(sizes, tuple(features["pillar_cells"].T), features["pillar_sizes"])
        self.grid.draw("points in each pillar", np.log1p(sizes), panels, cmap="gray_r")


def _sorted_places(groups: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Where each entry would be after a stable sort by group. Every group below `count` must occur.

    This op is the one stock counting sort: it brings a sparse tensor's entries into row order in linear time.
    """
    rows, shape = tf.cast(groups, tf.int64)[:, None], tf.cast(count, tf.int64)[None]
    ordered = tf.raw_ops.SparseFillEmptyRows(indices=rows, values=groups, dense_shape=shape, default_value=0)
    return tf.cast(tf.ensure_shape(ordered.reverse_index_map, [None]), tf.int32)

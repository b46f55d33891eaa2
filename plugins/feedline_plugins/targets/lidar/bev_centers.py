"""Bird's-eye heatmaps of object centres, with a 3D box at each peak, as CenterPoint learns them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pydantic
import tensorflow as tf

import feedline
from feedline_plugins.class_lists import ClassList, class_id
from feedline_plugins.lidar.fields import boxes_3d, first, wanted_boxes
from feedline_plugins.lidar.grid import KITTI_RANGE, Grid, Range3D
from feedline_plugins.targets.decoders import highest_peaks

_SMALLEST = 1e-3  # metres; keeps the logarithm of a size finite


@dataclass(frozen=True)
class BevCenters(feedline.Target):
    """Heatmaps of 3D box centres on a ground grid, whose rows run along y and columns along x.

    Adds the labels `center_heatmap` [B, rows, columns, classes], which is exactly 1 in a centre's cell;
    `center_boxes` [B, rows, columns, 8], which there holds the centre's x and y offset in cells, its z, the logarithms
    of length, width and height, and the yaw's sine and cosine; and `center_mask` [B, rows, columns], 1 in those cells.
    Of the objects in one cell only the first is learned. The others are counted, like those outside the range.
    """

    range: Range3D = KITTI_RANGE
    """[xmin, ymin, zmin, xmax, ymax, zmax] in metres."""
    cell: pydantic.PositiveFloat = 0.64
    """A cell's side in metres. It must divide the range."""
    classes: Annotated[ClassList, pydantic.Field(min_length=1)] | None = None
    """The names or ids that get a heatmap each, in this order. Unset: all."""
    radius: tuple[pydantic.NonNegativeInt, Annotated[int, pydantic.Field(ge=0, le=32)]] = (2, 6)
    """The least and most cells that a peak reaches. Between them it is half the root of the box's ground area,
    rounded down. The Gaussian's sigma is (2 × radius + 1) / 6."""
    max_detections: pydantic.PositiveInt = 100
    """How many boxes the decoder returns for each row."""
    ids: tuple[int, ...] = feedline.derived(())

    def __post_init__(self) -> None:
        self.grid  # noqa: B018  (making it checks the options)
        if self.radius[0] > self.radius[1]:
            raise feedline.ConfigError("takes the lower end first.", "radius")

    @property
    def grid(self) -> Grid:
        return Grid(self.range, self.cell)

    def prepare(self, data: feedline.Survey) -> Self:
        for name, field in data.fields.items():
            if isinstance(field, feedline.Classes):
                if self.classes:
                    ids = (class_id(field, each, "classes") for each in self.classes)
                    return replace(self, ids=tuple(dict.fromkeys(ids)))
                return replace(self, ids=tuple(range(field.first, field.first + data.class_count(name))))
        raise feedline.ConfigError(f"needs a Classes field, but the fields are: {', '.join(data.fields)}.")

    def __call__(self, example: feedline.Example) -> feedline.Example:
        boxes = boxes_3d(example)
        matches = first(example, feedline.Classes).value[:, None] == self.ids
        wanted = wanted_boxes(example) & tf.reduce_any(matches, 1)
        numbers = tf.where(wanted, self.grid.numbers(boxes.value[:, :3]), -1)
        order = tf.range(tf.size(numbers))
        taken = tf.reduce_any((numbers[:, None] == numbers) & (order[:, None] > order), 1) & (numbers >= 0)
        cells = self.grid.cells(numbers)
        xy, z, sizes, yaw = tf.split(boxes.value, [2, 1, 3, 1], 1)
        offsets = (xy - self.grid.origins(cells)) / self.cell
        compact = {
            "center_classes": tf.cast(matches & ((numbers >= 0) & ~taken)[:, None], tf.float32),
            "center_cells": cells,
            "center_boxes": tf.concat(
                [offsets, z, tf.math.log(tf.maximum(sizes, _SMALLEST)), tf.sin(yaw), tf.cos(yaw)], 1
            ),
            "center_radii": tf.clip_by_value(tf.sqrt(sizes[:, 0] * sizes[:, 1]) // (2 * self.cell), *self.radius),
        }
        return (
            example.set(**{name: feedline.Field(value, boxes.axes) for name, value in compact.items()})
            .count("centers_out_of_range", tf.math.count_nonzero(wanted & (numbers < 0)))
            .count("centers_in_a_taken_cell", tf.math.count_nonzero(taken))
        )

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        labels = dict(labels)
        classes, cells, radii = (labels.pop(f"center_{name}") for name in ("classes", "cells", "radii"))
        real = tf.reduce_max(classes, -1, keepdims=True)
        numbers = tf.where(real[..., 0] > 0, cells[..., 0] * self.grid.shape[1] + cells[..., 1], -1)
        return features, labels | {
            "center_heatmap": self._heatmap(classes, cells, radii),
            "center_boxes": self.grid.spread(labels["center_boxes"], numbers),
            "center_mask": self.grid.spread(real, numbers)[..., 0],
        }

    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """The highest local peaks as `bboxes_3d` [B, K, 7], `labels` [B, K] and `scores` [B, K], best first.

        `center_heatmap` must hold probabilities. Entries that are no peak have the score 0.
        """
        heat, codes = (tf.cast(predictions[name], tf.float32) for name in ("center_heatmap", "center_boxes"))
        scores, places = highest_peaks(heat, self.max_detections)
        cells = self.grid.cells(places // len(self.ids))
        offsets, z, sizes, sin, cos = tf.split(tf.gather_nd(codes, cells, batch_dims=1), [2, 1, 3, 1, 1], -1)
        boxes = tf.concat([self.grid.origins(cells) + offsets * self.cell, z, tf.exp(sizes), tf.atan2(sin, cos)], -1)
        return {"bboxes_3d": boxes, "labels": tf.gather(self.ids, places % len(self.ids)), "scores": scores}

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        self.grid.draw("centres", labels["center_heatmap"].max(-1), panels, cmap="magma", vmin=0, vmax=1)

    def _heatmap(self, classes: tf.Tensor, cells: tf.Tensor, radii: tf.Tensor) -> tf.Tensor:
        """Each object writes a small window, so the cost does not grow with objects × cells."""
        reach = self.radius[1]
        steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T.astype(np.int32)
        around, sigma = cells[:, :, None] + steps, (2 * radii[..., None] + 1) / 6
        heights = tf.exp(-np.square(steps).sum(1).astype(np.float32) / (2 * sigma * sigma))
        inside = tf.reduce_all((around >= 0) & (around < self.grid.shape), -1)
        inside &= radii[..., None] >= np.abs(steps).max(1).astype(np.float32)
        numbers = tf.where(inside, around[..., 0] * self.grid.shape[1] + around[..., 1], -1)
        count = cells.shape[1] * len(steps)
        values = tf.reshape(heights[..., None] * classes[:, :, None], [-1, count, len(self.ids)])
        return tf.maximum(self.grid.spread(values, tf.reshape(numbers, [-1, count]), tf.math.unsorted_segment_max), 0)

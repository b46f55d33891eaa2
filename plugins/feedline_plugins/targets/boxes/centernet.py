"""Targets for CenterNet: objects as points."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.targets.boxes.detection import Iou, _Detection, centers_and_sizes, corners, picture_panel
from feedline_plugins.targets.decoders import as_tensor, highest_peaks, numpy_if_eager


@dataclass(frozen=True)
class Centernet(_Detection):
    """A Gaussian for each box, whose peak of exactly 1 is in the cell that holds the box's centre.

    `center_heatmaps` is [rows, columns, classes]. At the peaks, `center_offsets` [rows, columns, 2] holds the centre's
    x and y within its cell, `center_sizes` the width and height in cells, and `center_weights` [rows, columns] is 1.
    Of two centres in one cell, both get their peak, and the first its offset and size.

    `count_boxes_sharing_a_cell` counts the others. Crowds get no peak.

    The published models were trained with a formula that solves for the radius wrongly. It is the default, so that
    their results can be reproduced. For a box of 10 × 10 cells it gives 2.73, and `radius=corrected` gives 0.82.
    """

    stride: PositiveInt = 4
    """The side of a cell, in pixels."""
    min_overlap: Iou = 0.7
    """The IoU that a box keeps when its corners move by the radius."""
    radius: Literal["original", "corrected"] = "original"
    """`original` is the published models' formula, which gives about three times the radius that `min_overlap` allows.
    With the radius r rounded down, a Gaussian has a standard deviation of (2r + 1) / 6 cells."""
    truncate: bool = True
    """End each Gaussian at its radius. False keeps its tail, which is below 0.012, as Model Garden does."""

    def radii(self, sizes: tf.Tensor) -> tf.Tensor:
        """The unrounded radius for each (width, height).

        Each case is a quadratic in the radius: the box is shifted, shrunk on all sides, or grown on all sides.
        """
        both, area, iou = tf.reduce_sum(sizes, -1)[..., None], tf.reduce_prod(sizes, -1)[..., None], self.min_overlap
        a = np.array([1, 4, 4 * iou], np.float32)
        b = both * [1, 2, -2 * iou]
        root = tf.sqrt(tf.nn.relu(b * b - area * (4 * a * [(1 - iou) / (1 + iou), 1 - iou, iou - 1])))
        radii = (b + root) / 2 if self.radius == "original" else (b + root * [-1, -1, 1]) / (2 * a)
        return tf.nn.relu(tf.reduce_min(radii, -1))

    def __call__(self, example: feedline.Example) -> feedline.Example:
        rows, columns = self._grid(self.stride)
        centers, sizes = centers_and_sizes(example.field(self.boxes).value / self.stride)
        cells = tf.clip_by_value(tf.floor(centers), 0.0, [columns - 1.0, rows - 1.0])
        real = self._single(example) & (tf.reduce_min(sizes, 1) > 0)
        x, y = tf.unstack(tf.cast(cells, tf.int32), 2, 1)
        numbers = tf.range(tf.size(real))
        unique = tf.unique(tf.where(real, y * columns + x, -1))
        first = tf.gather(tf.math.unsorted_segment_min(numbers, unique.idx, tf.size(unique.y)), unique.idx) == numbers
        # The Gaussian's width in cells. 0 means no Gaussian, so that padding and filler rows get none.
        window = tf.where(real, 2 * tf.cast(self.radii(sizes), tf.int32) + 1, 0)
        values = tf.concat([centers - cells, sizes, tf.ones_like(sizes[:, :1])], 1)
        return example.set(
            center_peaks=feedline.Field(tf.stack([x, y, self._columns(example), window], 1), ("instances",)),
            center_values=feedline.Field(tf.where((real & first)[:, None], values, 0.0), ("instances",)),
        ).count("boxes_sharing_a_cell", tf.reduce_sum(tf.cast(real & ~first, tf.int32)))

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        peaks, values = labels.pop("center_peaks"), labels.pop("center_values")
        x, y, _, _ = tf.unstack(peaks, axis=2)
        row = tf.broadcast_to(tf.range(tf.shape(x)[0])[:, None], tf.shape(x))
        maps = tf.scatter_nd(tf.stack([row, y, x], 2), values, [tf.shape(x)[0], *self._grid(self.stride), 5])
        made = {"offsets": maps[..., :2], "sizes": maps[..., 2:4], "weights": maps[..., 4]}
        made["heatmaps"] = self._heatmaps(peaks)
        return features, {**labels, **{f"center_{name}": value for name, value in made.items()}}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """`boxes`, `classes`, `scores` and `num_instances`, from the cells that none of their neighbours exceeds."""
        scores, columns, centers, sizes = self._peaks(predictions, "sizes")
        return self._detections(corners(centers, tf.nn.relu(sizes)) * self.stride, columns, scores)

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        if "center_heatmaps" in labels:
            heat = labels["center_heatmaps"].max(-1)
            picture_panel(panels, "center_heatmaps", self.canvas)
            size = heat.shape[0] * self.stride, heat.shape[1] * self.stride
            panels.picture("center_heatmaps", heat, size, cmap="inferno", vmin=0, vmax=1, alpha=0.75)

    def _peaks(self, predictions: Mapping[str, Any], *names: str) -> tuple[tf.Tensor, ...]:
        """Of the highest peaks: the scores, the columns of their classes, the centres in cells, and the named maps."""
        heat, *maps = (as_tensor(predictions[f"center_{name}"], tf.float32) for name in ("heatmaps", "offsets", *names))
        _, _, width, classes = heat.shape
        scores, places = highest_peaks(heat, self.max_detections)
        cells = tf.stack([places // classes // width, places // classes % width], -1)
        offsets, *values = (tf.gather_nd(each, cells, batch_dims=1) for each in maps)
        return scores, places % classes, tf.cast(cells[..., ::-1], tf.float32) + offsets, *values

    def _heatmaps(self, peaks: tf.Tensor) -> tf.Tensor:
        """One instance of every row at a time, up to the last real one, so that padding costs nothing."""
        x, y, column, window = tf.unstack(tf.transpose(peaks, [2, 1, 0]))
        rows, columns = self._grid(self.stride)
        cells = tf.reshape(tf.range(tf.shape(peaks)[0] * rows * columns), [-1, rows, columns])

        def gaussian(centers: tf.Tensor, windows: tf.Tensor, length: int) -> tf.Tensor:
            distance, width = (tf.cast(v, tf.float32) for v in (tf.range(length) - centers[:, None], windows[:, None]))
            inside = 2 * tf.abs(distance) < width if self.truncate else width > 0
            return tf.where(inside, tf.exp(-18 * tf.square(distance / width)), 0.0)

        def add(n: tf.Tensor, heat: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            blobs = gaussian(y[n], window[n], rows)[:, :, None] * gaussian(x[n], window[n], columns)[:, None]
            places = cells * len(self.ids) + column[n][:, None, None]
            return n + 1, tf.tensor_scatter_nd_max(heat, places[..., None], blobs)

        end = tf.reduce_max(tf.where(window > 0, tf.range(1, peaks.shape[1] + 1)[:, None], 0))
        _, heat = tf.while_loop(lambda n, _: n < end, add, (0, tf.zeros([tf.size(cells) * len(self.ids)])))
        return tf.reshape(heat, [-1, rows, columns, len(self.ids)])

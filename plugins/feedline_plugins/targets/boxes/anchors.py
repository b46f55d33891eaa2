"""Targets for RetinaNet and other detectors with anchors on a pyramid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import tensorflow as tf
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.targets.boxes.detection import Iou, _Detection, centers_and_sizes, corners, picture_panel
from feedline_plugins.targets.boxes.matching import Pyramid, match
from feedline_plugins.targets.decoders import as_tensor, numpy_if_eager

BACKGROUND, IGNORED = -1, -2
_MOST_GROWTH = 20.0  # the decoder's limit on a log size, which keeps wild predictions finite


@dataclass(frozen=True)
class Anchors(_Detection):
    """Match boxes to anchors on several levels. The grid of level L has a stride of 2^L pixels.

    For each level, `anchor_classes_L` is int32 [rows, columns, anchors]: the class counted from 0, -1 for background
    or -2 for ignored. `anchor_boxes_L` [rows, columns, anchors, 4] is 0 except at positive anchors, where it holds
    the shift of the centre in anchor widths and heights, and the logarithms of the ratios of width and height.

    Among equally good anchors, `force_match` gives a box the lowest level, then the first shape, then the nearest
    centre. That claim beats a match by threshold. Between two claims the higher IoU wins, and then the earlier box. The
    anchors that a crowd would match are ignored. `anchor_boxes(level)` returns the anchors.
    """

    levels: tuple[NonNegativeInt, NonNegativeInt] = (3, 7)
    """The first and the last level."""
    size: PositiveFloat = 4.0
    """The side of a level's smallest square anchor, in strides."""
    scales: PositiveInt = 3
    """How many sizes a level has, evenly spread over one doubling."""
    aspect_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1.0, 2.0)
    """Width over height. A cell's anchors are ordered by scale, then by ratio."""
    positive_iou: Iou = 0.5
    """An anchor is positive from this IoU on, for the box that it overlaps best."""
    negative_iou: Iou = 0.4
    """An anchor is background below this IoU, and ignored between the two."""
    force_match: bool = True
    """Give each box its best anchor, however low the IoU. Of two boxes that want the same one, the better fit wins."""
    box_weights: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0, 1.0)
    """Factors on the codes for x, y, width and height. SSD and Faster R-CNN use [10, 10, 5, 5]."""
    nms_iou: feedline.Fraction = 0.5
    """The decoder drops a box that overlaps a better one of its class by more than this."""
    spacing: Literal["stride", "even"] = "stride"
    """How far apart the cells are where 2^L does not divide a side of the image. With `stride` the last cell reaches
    past the image. `even` spreads the same number of cells over the side, as Model Garden does."""
    match_dtype: str = feedline.derived()

    def __post_init__(self) -> None:
        if self.levels[0] > self.levels[1]:
            raise feedline.ConfigError(f"must be [first, last], rising, but is {list(self.levels)}.", "levels")
        if self.negative_iou > self.positive_iou:
            raise feedline.ConfigError(f"cannot be above `positive_iou` ({self.positive_iou}).", "negative_iou")

    @property
    def all_levels(self) -> range:
        return range(self.levels[0], self.levels[1] + 1)

    @property
    def per_cell(self) -> int:
        return self.scales * len(self.aspect_ratios)

    def anchor_boxes(self, level: int, grid: tuple[int, int] | None = None) -> np.ndarray:
        """[rows, columns, anchors, 4]: one level's anchors in pixels. Under buckets, give the batch's grid."""
        centers, sizes = self._anchors(level, grid or self._grid(2**level))
        return np.concatenate([centers - sizes / 2, centers + sizes / 2], -1).astype(np.float32)

    def prepare(self, data: feedline.Survey) -> Self:
        few = data.sizes.get("instances", 0) <= np.iinfo(np.int16).max
        return replace(super().prepare(data), match_dtype="int16" if few else "int32")

    def __call__(self, example: feedline.Example) -> feedline.Example:
        grids = {level: self._grid(2**level) for level in self.all_levels}
        pyramid = Pyramid.of([(self._strides(level, grid), grid, self._sizes(level)) for level, grid in grids.items()])
        centers, sizes = centers_and_sizes(example.field(self.boxes).value)
        single = self._single(example)
        found = match(pyramid, centers, sizes, single, self.negative_iou, self.positive_iou, self.force_match)
        # -1 is ignored and n + 1 is box n. Background is 0, so that a filler row, which is all zeros, has no boxes.
        codes = tf.cast(tf.where(found.boxes < 0, -1, found.boxes + 1), self.match_dtype)
        matches = tf.scatter_nd(found.anchors[:, None], codes, [pyramid.count])
        served = tf.math.unsorted_segment_sum(tf.ones_like(found.boxes), found.boxes, example.length("instances"))
        example = example.set(
            anchor_matches=feedline.Field(matches),
            anchor_objects=feedline.Field(
                tf.concat([centers, tf.math.log(tf.maximum(sizes, 1e-6))], 1), ("instances",)
            ),
            anchor_columns=feedline.Field(self._columns(example), ("instances",)),
        )
        for name, lacking in ("below_iou", found.best < self.positive_iou), ("without_anchor", served == 0):
            example = example.count(f"boxes_{name}", tf.reduce_sum(tf.cast(lacking & single, tf.int32)))
        return example

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        matches, objects, columns = (labels.pop(f"anchor_{name}") for name in ("matches", "objects", "columns"))
        shapes = [(*self._grid(2**level), self.per_cell) for level in self.all_levels]
        parts = tf.split(matches, [int(np.prod(shape)) for shape in shapes], 1)
        for level, shape, part in zip(self.all_levels, shapes, parts, strict=True):
            codes = tf.reshape(tf.cast(part, tf.int32), [-1, *shape])
            positive, box = codes > 0, tf.maximum(codes - 1, 0)
            origins, factors = self._coder(level, shape[:2])
            coded = (tf.gather(objects, box, batch_dims=1) - origins) * factors
            labels[f"anchor_classes_{level}"] = tf.where(positive, tf.gather(columns, box, batch_dims=1), codes - 1)
            labels[f"anchor_boxes_{level}"] = tf.where(positive[..., None], coded, 0.0)
        return features, labels

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """`boxes`, `classes`, `scores` and `num_instances`, after non-maximum suppression within each class.

        `anchor_classes_L` holds a probability for each class on one more axis, or classes as the labels do.
        """
        boxes, scores = [], []
        for level in self.all_levels:
            coded = as_tensor(predictions[f"anchor_boxes_{level}"], tf.float32)
            score, count = as_tensor(predictions[f"anchor_classes_{level}"]), coded.shape[1:-1].num_elements()
            if score.shape.rank < coded.shape.rank:
                score = tf.one_hot(tf.cast(score, tf.int32), len(self.ids))
            origins, factors = self._coder(level, tuple(coded.shape[1:3]))
            centers, log_sizes = tf.split(coded / factors + origins, 2, -1)
            boxes.append(tf.reshape(corners(centers, tf.exp(tf.minimum(log_sizes, _MOST_GROWTH))), [-1, count, 1, 4]))
            scores.append(tf.reshape(tf.cast(score, tf.float32), [tf.shape(coded)[0], count, len(self.ids)]))
        best = tf.image.combined_non_max_suppression(
            tf.concat(boxes, 1),
            tf.concat(scores, 1),
            self.max_detections,
            self.max_detections,
            self.nms_iou,
            self.min_score,
            clip_boxes=False,
        )
        return self._detections(best.nmsed_boxes, best.nmsed_classes, best.nmsed_scores)

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        axes = picture_panel(panels, "positive anchors", self.canvas)
        total = 0
        for level in self.all_levels:
            positive = np.asarray(labels.get(f"anchor_classes_{level}", BACKGROUND)) >= 0
            left, top, right, bottom = self.anchor_boxes(level)[positive].reshape(-1, 4).T
            outlines = [left, right, right, left, left], [top, top, bottom, bottom, top]
            axes.plot(*outlines, color=panels.color(level), linewidth=0.5)
            total += len(left)
        panels.note(f"{total} positive anchors")

    def _sizes(self, level: int) -> np.ndarray:
        sides = self.size * 2 ** (level + np.arange(self.scales) / self.scales)
        return (sides[:, None, None] * np.array(self.aspect_ratios)[:, None] ** [0.5, -0.5]).reshape(-1, 2)

    def _strides(self, level: int, grid: tuple[int, ...]) -> np.ndarray:
        """The pixels from one cell to the next, along x and y."""
        if self.spacing == "stride":
            return np.full(2, 2.0**level)
        if grid != self._grid(2**level):
            problem = f"`even` depends on the image's size, and a grid of {grid} is not that of {self.canvas}."
            raise feedline.ConfigError(f"{problem} Under buckets, use `stride`.", "spacing")
        return np.divide(self.canvas, grid)[::-1]

    def _anchors(self, level: int, grid: tuple[int, ...]) -> list[np.ndarray]:
        """Centres and sizes, each [rows, columns, anchors, 2]."""
        cells = np.stack(np.meshgrid(np.arange(grid[1]), np.arange(grid[0])), -1)
        centers = (cells + 0.5) * self._strides(level, grid)
        return list(np.broadcast_arrays(centers[:, :, None], self._sizes(level)))

    def _coder(self, level: int, grid: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A box's code is its (x, y, log width, log height) minus the first, times the second."""
        centers, sizes = self._anchors(level, grid)
        factors = np.concatenate([1 / sizes[0, 0], np.ones_like(sizes[0, 0])], -1) * self.box_weights
        return np.concatenate([centers, np.log(sizes)], -1, dtype=np.float32), factors.astype(np.float32)

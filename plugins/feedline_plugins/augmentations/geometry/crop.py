"""Steps that choose another canvas: a window of the picture, or a frame around it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tensorflow as tf
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.augmentations.geometry.resize import place
from feedline_plugins.augmentations.ranges import FractionRange, PositiveRange
from feedline_plugins.boxes import area, intersection, outlines


@dataclass(frozen=True)
class RandomCrop(feedline.Augmentation):
    """Take a window of a fixed size, without scaling. Evaluation takes the middle. A smaller picture gets fill."""

    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self._at(example, rng.uniform(shape=[2]))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self._at(example, 0.5)

    def _at(self, example: feedline.Example, position: Any) -> feedline.Example:
        size = self.size or example.image_size
        return window(example, _corner(tf.stack(example.extent) - size, position), size)


@dataclass(frozen=True)
class IouCrop(feedline.Augmentation):
    """SSD's crop: the first of some random windows that overlaps a box enough and keeps an instance.

    If there is none, the picture stays whole. A picture without instances takes any window.
    """

    min_overlap: Annotated[tuple[feedline.Fraction, ...], Field(min_length=1)] | None = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
    """The thresholds, of which each row draws one. With null any window will do, even one that keeps no instance."""
    overlap: Literal["iou", "coverage"] = "iou"
    """`coverage` is the share of the box that lies in the window, as in the Object Detection API."""
    area: FractionRange = (0.1, 1.0)
    """The range of the window's share of the picture. A window that does not fit is shrunk until it does."""
    ratio: PositiveRange = (0.5, 2.0)
    """The range of its width over its height."""
    keep: Literal["center", "min_overlap"] | feedline.Fraction = "center"
    """Which instances stay: those whose `center` is in the window, or those with at least this share of their box in
    it. `min_overlap` takes the row's threshold for that share, as the Object Detection API's SSD crops do."""
    attempts: PositiveInt = 50
    """How many windows are drawn."""
    field: str = "boxes"
    """The boxes to judge by."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        extent, shape = tf.stack(example.extent), [self.attempts, 1]
        log_ratio = rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), shape)
        sides = tf.sqrt(rng.uniform(*self.area, shape) * tf.reduce_prod(extent) * tf.exp(log_ratio * [-1, 1]))
        sides = tf.maximum(tf.round(sides / tf.maximum(tf.reduce_max(sides / extent, 1, keepdims=True), 1)), 1)
        corners = _corner(extent - sides, rng.uniform(shape=[self.attempts, 2]))
        sides, corners = tf.concat([sides, extent[None]], 0), tf.concat([corners, [[0.0, 0.0]]], 0)
        windows = tf.gather(tf.concat([corners, corners + sides], 1), [1, 0, 3, 2], axis=1)[:, None]

        found = outlines(example, self.field)
        boxes = tf.reshape(found.bounds(), [-1, 4])
        shared, areas = intersection(windows, boxes), area(boxes)
        thresholds = self.min_overlap or (0.0,)
        threshold = tf.gather(thresholds, rng.integer(0, len(thresholds)))
        if self.keep == "center":
            centers = (boxes[:, :2] + boxes[:, 2:]) / 2
            stays = tf.reduce_all((centers >= windows[..., :2]) & (centers <= windows[..., 2:]), -1)
        else:
            stays = shared >= areas * ((threshold if self.keep == "min_overlap" else self.keep) - 1e-6)
        overlap = tf.math.divide_no_nan(shared, areas + area(windows) - shared if self.overlap == "iou" else areas)
        any_will_do = tf.reduce_all(areas <= 0) if self.min_overlap else True
        good = tf.reduce_any((overlap >= threshold - 1e-6) & stays & (shared > 0), 1) | any_will_do
        chosen = tf.reduce_min(tf.where(good, tf.range(self.attempts + 1), self.attempts))
        if found.axes:
            example = example.keep(found.axes[0], tf.gather(stays, chosen))
        return window(example, tf.gather(corners, chosen), tf.unstack(tf.gather(sides, chosen)))


@dataclass(frozen=True)
class ZoomOut(feedline.Augmentation):
    """Put the picture at a random place on a larger canvas of fill."""

    scale: PositiveRange = (1.0, 4.0)
    """The range of the factor on both sides."""
    pixels: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """The most rows and columns that are added to that."""
    ratio: PositiveFloat | None = None
    """Then lengthen one side until this is the width over the height."""

    def __post_init__(self) -> None:
        if self.scale[0] < 1:
            raise feedline.ConfigError("must be at least 1. To zoom in, use a crop.", "scale")

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        extent = tf.stack(example.extent)
        sides = extent * rng.uniform(*self.scale) + rng.uniform(shape=[2]) * self.pixels
        if self.ratio:
            sides = tf.maximum(sides, sides[::-1] * [1 / self.ratio, self.ratio])
        sides = tf.round(sides)
        return window(example, _corner(extent - sides, rng.uniform(shape=[2])), tf.unstack(sides))


@dataclass(frozen=True)
class Rescale(feedline.Augmentation):
    """Scale the picture and its canvas by a random factor."""

    scale: PositiveRange = (0.5, 2.0)
    """The range of the factor."""
    max_pixels: PositiveRange | None = None
    """The range of a limit on height × width, which lowers the factor where needed."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        extent, factor = tf.stack(example.extent), rng.uniform(*self.scale)
        if self.max_pixels:
            factor = tf.minimum(factor, tf.sqrt(rng.uniform(*self.max_pixels) / tf.reduce_prod(extent)))
        scaled = tf.maximum(tf.round(extent * factor), 1)
        return place(example, scaled, tf.unstack(scaled))


def window(example: feedline.Example, corner: Any, size: Any) -> feedline.Example:
    """The canvas of (height, width) `size` that starts at (top, left) `corner` of the present one."""
    top, left = tf.unstack(-tf.cast(corner, tf.float32), 2)
    return example.warp([[1, 0, left], [0, 1, top]], size)


def _corner(room: tf.Tensor, position: Any) -> tf.Tensor:
    """Whole pixels from 0 to `room`, which may be negative, for a position in [0, 1)."""
    return tf.sign(room) * tf.floor((tf.abs(room) + 1) * position)

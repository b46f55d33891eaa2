"""Several pictures in one row. Partners come as the steps before the present one leave them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

import feedline
from feedline_plugins.augmentations.geometry.crop import window
from feedline_plugins.augmentations.geometry.resize import fitted, letterboxed, place
from feedline_plugins.augmentations.ranges import FractionRange, PositiveRange
from feedline_plugins.boxes import area, instance_outlines

_BEFORE = np.array([[1, 1], [1, 0], [0, 1], [0, 0]], np.float32)  # whether a tile is above, and left of, the others


@dataclass(frozen=True, kw_only=True)
class Mixing(feedline.Augmentation, ABC):
    partners: Literal["siblings", "dataset"] = "siblings"
    """Where the other pictures come from: the 7 rows that stand beside this one in training, so that each photo is
    decoded and augmented once; or any row of the dataset, which is then made anew."""
    class_counts: dict[str, int] | None = feedline.derived()  # of the fields with one class for the whole row

    @abstractmethod
    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        """The mixed row, made from `softened(example)`."""

    def prepare(self, data: feedline.Survey) -> Self:
        names = [name for name, each in data.fields.items() if isinstance(each, feedline.Classes) and not each.axes]
        return replace(self, class_counts={name: data.class_count(name) for name in names})

    def examples_per_row(self) -> int:
        return 2

    def wants_siblings(self) -> bool:
        return self.partners == "siblings" and self.p > 0 and self.only != "eval"

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self.softened(example)

    def softened(self, example: feedline.Example) -> feedline.Example:
        """The example with shares in place of the row's class ids, so that they can be blended."""
        counts = (self.class_counts or {}).items()
        return example.set(**{name: example.field(name, feedline.Classes).softened(count) for name, count in counts})


@dataclass(frozen=True)
class Mosaic(Mixing):
    """Four pictures that meet at a random point, each resampled once. In evaluation the picture is letterboxed.

    Labels of the whole row are blended as in `mixup`, by the area that each picture shows.
    """

    scale: PositiveRange = (0.5, 1.5)
    """The range of the factor on each picture, after it is fitted into `size`. All four get the same."""
    center: FractionRange = (0.25, 0.75)
    """The range of the meeting point, as a share of the width and of the height."""
    min_visible: feedline.Fraction = 0.1
    """An instance is dropped if less than this share of its box is left."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""
    shift: feedline.Fraction | None = None
    """If set, `scale` zooms the finished layout about the middle, which then moves by up to this share of each side, as
    in Ultralytics. The meeting point moves with it, and may leave the canvas, so that only one or two pictures show."""

    def examples_per_row(self) -> int:
        return 4

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        size, factor = self.size or example.image_size, rng.uniform(*self.scale)
        extent, drawn = np.array(size, np.float32), rng.uniform(*self.center, [2])
        if self.shift is None:
            center = border = tf.clip_by_value(tf.round(drawn * extent), 1, extent - 1)
        else:
            center = tf.round(((drawn - 0.5) * factor + rng.uniform(0.5 - self.shift, 0.5 + self.shift, [2])) * extent)
            border = tf.clip_by_value(center, 0, extent)
        corners = border * (1 - _BEFORE)
        all_sides = tf.unstack(tf.cast(tf.abs(extent * (1 - _BEFORE) - border), tf.int32))
        tiles: list[feedline.Example] = []
        for before, sides, start in zip(_BEFORE, all_sides, tf.unstack(corners - center), strict=True):
            part = example.partner(rng) if tiles else self.softened(example)
            scaled = fitted(part, size, factor)
            tile = place(part, scaled, tf.unstack(sides), scaled * before + start)
            tiles.append(_keep_visible(tile, self.min_visible))

        def shares() -> list[tf.Tensor]:
            areas = tf.stack([area(tile.window()) for tile in tiles])
            return tf.unstack(tf.math.divide_no_nan(areas, tf.reduce_sum(areas)))

        return tiles[0].collage(tiles[1:], corners, size, shares)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return super().evaluate(letterboxed(example, self.size or example.image_size))


@dataclass(frozen=True)
class Mixup(Mixing):
    """Blend the picture with another, which is stretched to its size. The row gets the instances of both.

    Floats that label the whole row are blended too, and its class becomes soft labels, float32 [classes], in
    evaluation too. The row's own picture gets the larger share, and a class map stays that picture's. Other labels
    that cannot be blended, such as depth and flow, are refused.
    """

    alpha: PositiveFloat = 0.2
    """The shares are drawn from Beta(alpha, alpha). Detection wants shares near a half, as with 32."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        share = _beta(self.alpha, rng)
        share = tf.maximum(share, 1 - share)
        return self.softened(example).blend(partner_of_same_size(example, rng), share)


@dataclass(frozen=True)
class Cutmix(Mixing):
    """Replace a rectangle by the same part of another picture, with its instances.

    Masks and keypoints under it are cleared. Labels of the whole row are blended by area, as in `mixup`.
    """

    alpha: PositiveFloat = 1.0
    """The rectangle's share of the canvas, before the border cuts it, is drawn from Beta(alpha, alpha)."""
    min_visible: feedline.Fraction = 0.25
    """An instance of either picture is dropped if less than this share of its box is left."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        extent = tf.stack(example.extent)
        half, center = tf.sqrt(_beta(self.alpha, rng)) * extent / 2, rng.uniform(shape=[2]) * extent
        start = tf.clip_by_value(tf.round(center - half), 0, extent - 1)
        end = tf.clip_by_value(tf.round(center + half), start + 1, extent)
        box = tf.concat([start[::-1], end[::-1]], 0)
        patch = window(partner_of_same_size(example, rng), start, tf.unstack(end - start))
        patch = _keep_visible(patch, self.min_visible)

        def shares() -> list[tf.Tensor]:
            share = area(box) / tf.reduce_prod(extent)
            return [1 - share, share]

        under = self._without_covered(self.softened(example), box)
        return under.paste(patch, start, shares)

    def _without_covered(self, example: feedline.Example, box: tf.Tensor) -> feedline.Example:
        example = example.settle()
        for name in instance_outlines(example):
            found = example.field(name, feedline.Planar)
            example = example.keep(found.axes[0], 1 - found.share_in(box) >= max(self.min_visible, 1e-5))
        return example


@dataclass(frozen=True)
class SelfConcat(feedline.Augmentation):
    """Double the canvas, and show the picture and its instances twice."""

    p: feedline.Fraction = 0.1
    direction: Literal["horizontal", "vertical"] = "horizontal"
    """Whether the copy stands to the right or below."""

    def examples_per_row(self) -> int:
        return 2

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        (height, width), axis = example.size, int(self.direction == "horizontal")
        size, corner = ((height, 2 * width), (0, width)) if axis else ((2 * height, width), (height, 0))
        return example.collage([replace(example, counts={})], tf.stack([(0, 0), corner]), size)


def _keep_visible(example: feedline.Example, least: float) -> feedline.Example:
    for name in instance_outlines(example):
        found = example.find(feedline.Planar)[name]
        example = example.keep(found.axes[0], found.visible_share(example) >= least - 1e-5)
    return example


def partner_of_same_size(example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
    """A random partner, stretched to the example's canvas."""
    other = example.partner(rng)
    known = all(isinstance(side, int) for side in (*example.size, *other.size))
    return other if known and other.size == example.size else place(other, tf.stack(example.extent), example.size)


def _beta(alpha: float, rng: feedline.Rng) -> tf.Tensor:
    first, second = tf.unstack(tf.random.stateless_gamma([2], rng.seed(), np.float64(alpha), dtype=tf.float64))
    return tf.cast(first / (first + second), tf.float32)

"""A short list of static shapes."""

from __future__ import annotations

import itertools
import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.boxes import area
from feedline_plugins.padding.fit import Fit, has_one_view, lengths
from feedline_plugins.padding.overflow import CANVAS_AXES

log = logging.getLogger("feedline")
_ASPECT_RATIO = "aspect_ratio"
_DEFAULT_RATIOS = np.array([2 / 3, 1, 3 / 2])
_DEFAULT_QUANTILES = (0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Buckets(Fit):
    """Sort the rows into a few static shapes, and make each batch from one of them. Other axes are as under `fit`.

    By aspect ratio, a row goes to the nearest shape, which takes the place of `image_size` in its augmentations.
    By length, it goes to the shortest bucket that holds it, or else overflows the longest.
    """

    by: str = _ASPECT_RATIO
    """`aspect_ratio`, or the name of an axis, such as `time`."""
    shapes: tuple[feedline.Size, ...] = ()
    """By aspect ratio: each bucket's [height, width]. Unset: 2:3, 1:1 and 3:2, of about the area of `image_size`."""
    lengths: tuple[PositiveInt, ...] = ()
    """By an axis: each bucket's size. Unset: the quartiles and the maximum of the data's lengths."""
    shape: tuple[int, int] | None = feedline.derived()

    def __post_init__(self) -> None:
        unused = "lengths" if self.by == _ASPECT_RATIO else "shapes"
        if getattr(self, unused):
            raise feedline.ConfigError(f"has no use with `padding.by={self.by}`. Change that, or remove this.", unused)

    def buckets(self, data: feedline.Survey) -> tuple[list[feedline.Padding], np.ndarray]:
        return self._by_aspect_ratio(data) if self.by == _ASPECT_RATIO else self._by_length(data)

    def image_size(self) -> tuple[int, int] | None:
        return self.shape

    def must_fit(self) -> dict[str, str]:
        """Stated `lengths` may clip."""
        return {axis: option for axis, option in super().must_fit().items() if not (self.lengths and axis == self.by)}

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return super().__call__(_on_canvas(example, self.shape) if self.shape else example, rng)

    def _option(self, axis: str) -> str:
        return "lengths" if axis == self.by else super()._option(axis)

    def _open_axes(self, data: feedline.Survey) -> list[str]:
        bucketed = CANVAS_AXES if self.by == _ASPECT_RATIO else (self.by,)
        return [axis for axis in super()._open_axes(data) if axis not in bucketed]

    def _by_aspect_ratio(self, data: feedline.Survey) -> tuple[list[feedline.Padding], np.ndarray]:
        if not has_one_view(data):
            raise feedline.ConfigError("`aspect_ratio` needs one picture in a row. Name an axis, such as `time`.", "by")
        if data.settings.training and not data.settings.data.earlier_rules:
            self._require_one_shape_for_each_ratio()
        shapes = list(dict.fromkeys(self.shapes or self._shapes_like(data.settings.image_size)))
        ratios = np.log(data.measure(_source_ratio, fill=1))
        nearest = np.abs(ratios[:, None] - np.log([width / height for height, width in shapes])).argmin(1)
        if len(shapes) > 1 and len(ratios) > 1 and np.ptp(ratios) < 0.05 and not np.ptp(nearest):
            log.warning(
                f"padding: only the shape {list(shapes[nearest[0]])} is used, since all rows have one aspect ratio. "
                "Either the pictures are stored so, or a step of `augment` crops them to it."
            )
        with suppress(feedline.ConfigError):  # if the canvas is not static
            if data.canvas != tuple(data.settings.image_size or ()):
                log.warning(
                    f"padding: a step of `augment` brings every picture to {list(data.canvas)}, which the buckets "
                    "can then only pad or shrink. Unset that step's `size`, and it aims at each bucket's shape."
                )
        return [replace(self, shape=shape) for shape in shapes], nearest

    def _require_one_shape_for_each_ratio(self) -> None:
        for first, second in itertools.combinations(dict.fromkeys(self.shapes), 2):
            if first[0] * second[1] == first[1] * second[0]:
                raise feedline.ConfigError(
                    f"{list(second)} would never be used: a row goes to a shape by its aspect ratio and not by its "
                    f"size, and {list(first)} has the same ratio. Keep one shape for each ratio.",
                    "shapes",
                )

    def _shapes_like(self, size: tuple[int, int] | None) -> list[tuple[int, int]]:
        if size is None:
            raise feedline.ConfigError("must be set, since `image_size` is not.", "shapes")
        sides = np.sqrt(size[0] * size[1] * _DEFAULT_RATIOS).round()
        return [(self._rounded(a), self._rounded(b)) for a, b in zip(sides, sides[::-1], strict=True)]

    def _by_length(self, data: feedline.Survey) -> tuple[list[feedline.Padding], np.ndarray]:
        if self.by not in (axes := super()._open_axes(data)):
            raise feedline.ConfigError(feedline.unknown("variable axis", self.by, [_ASPECT_RATIO, *axes]), "by")
        needed = lengths(data, [self.by])[:, 0]
        sizes = sorted(set(self.lengths or map(self._rounded, np.quantile(needed, _DEFAULT_QUANTILES))))
        # A short row may be joined with the longest. The last bucket has room for that already.
        joined = data.examples_per_row if self.by == "instances" and not self.lengths else 1
        rooms = [-(-(size + (joined - 1) * sizes[-1]) // joined) for size in sizes]
        policies: list[feedline.Padding] = [
            replace(self, measured={**(self.measured or {}), self.by: n}) for n in rooms
        ]
        return policies, np.searchsorted(sizes[:-1], needed)


def _source_ratio(example: feedline.Example) -> tf.Tensor:
    """Width over height of the part of the source image that the row shows."""
    transform = example.canvas.transform.inverse()
    corners = transform.apply(feedline.Boxes(example.window(), ()).corners())
    width, height = tf.unstack(tf.maximum(tf.reduce_max(corners, 0) - tf.reduce_min(corners, 0), 1.0))
    return width / height


def _on_canvas(example: feedline.Example, shape: tuple[int, int]) -> feedline.Example:
    """A picture that the steps have left on another canvas is padded, after shrinking if it would not fit."""
    if any(map(tf.is_tensor, example.size)) or example.size != shape:
        scale = tf.minimum(tf.reduce_min(shape[::-1] / tf.maximum(example.window()[2:], 1.0)), 1.0)
        example = example.warp([[scale, 0, 0], [0, scale, 0]], shape, may_mirror=False).settle()
    shown = tf.round(area(example.window()))
    return example.count("kept_pixels", shown).count("padded_pixels", shape[0] * shape[1] - shown)

"""Boxes that turn with the picture."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import cv2
import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.oriented import around_corners, around_points, corners_of, visible_points

_ALONG_SIDES = np.vstack(  # the weights of the corners in some points on each side
    [np.eye(4) * (1 - share) + np.roll(np.eye(4), 1, 1) * share for share in np.arange(1, 8) / 8]
).astype(np.float32)


@dataclass(frozen=True, eq=False)
class OrientedBoxes(feedline.Planar):
    """float32 [..., 5]: centre x, y, width and height in pixels, and the angle in radians, clockwise on the screen.

    A warp gives the smallest box around the moved corners, with an angle from -π/2 up to π/2. That box keeps its angle
    and shrinks to the part that is still on the picture. An instance with no part left is dropped from every field.
    """

    stored: ClassVar[Mapping[str, Any]] = {"axis": "instances", "shape": (5,)}

    axes: tuple[str, ...] = ("instances",)

    def wanted(self) -> str | None:
        fits = self.value.dtype == tf.float32 and self.value.shape.is_compatible_with([*[None] * len(self.axes), 5])
        return None if fits else f"takes float32 [{', '.join([*self.axes, '5'])}]"

    def placed(self, transform: feedline.Transform, view: feedline.View) -> tf.Tensor:
        corners = self._corners(transform)
        points, counted = visible_points(corners, view.edges())
        # Under a warp that bends, a side may bulge past the corners.
        between = transform.apply(tf.matmul(_ALONG_SIDES, self._corners(None)))
        points, counted = tf.concat([points, between], 1), tf.concat([counted, view.contains(between)], 1)
        return self._shaped(around_points(points, counted, around_corners(corners)[:, 4]))

    def corners(self) -> tf.Tensor:
        return corners_of(self.value)

    def survivors(self) -> tf.Tensor | None:
        return tf.reduce_all(self.value[:, 2:4] > 1e-2, 1) if self.view and len(self.axes) == 1 else None

    def visible_bounds(self, view: feedline.View) -> tf.Tensor:
        """Of an unresolved field: the upright boxes around the parts that are on the picture."""
        points, counted = visible_points(self._corners(self.pending), view.edges())
        centers, sides = tf.split(around_points(points, counted, tf.zeros_like(points[:, 0, 0]))[:, :4], 2, 1)
        return self._shaped(tf.maximum(tf.concat([centers - sides / 2, centers + sides / 2], 1), 0.0))

    def draw(self, name: str, example: feedline.Example, panels: feedline.Panels) -> None:
        if self.view is None or self.view not in example.views:
            return
        classes = [field for field in example.find(feedline.Classes).values() if field.axes == self.axes]
        for number, corners in enumerate(self._corners(None).numpy()):
            id = int(classes[0].value.numpy().flat[number]) if classes else number
            panels[self.view].fill(*corners.T, fill=False, color=panels.color(id), linewidth=1.2)
            if classes:
                text = panels.legible(classes[0].names.get(id, id), id)
                x, y = corners[corners[:, 1].argmin()]
                panels.tag(self.view, x, y, text, panels.color(id))

    @classmethod
    def read(
        cls, value: tf.Tensor, axes: tuple[str, ...], record: feedline.Record, key: str, size: Any, **options: Any
    ) -> Self:
        value = tf.cast(value, tf.float32)
        feedline.check(tf.math.is_finite(value), key, "the value {} is not finite.", value)
        feedline.check(value[..., 2:4] >= 0, key, "the side {} is negative.", value[..., 2:4])
        problem = "the angle {} is more than a whole turn. Store it in radians."
        feedline.check(tf.abs(value[..., 4]) <= 2 * np.pi + 1e-3, key, problem, value[..., 4])
        return cls(value, axes, **options)

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        rectangles = (cv2.minAreaRect(cv2.findNonZero(mask)) for mask in masks)
        boxes = [[x + 0.5, y + 0.5, w + 1, h + 1, np.radians(degrees)] for (x, y), (w, h), degrees in rectangles]
        return np.reshape(boxes, (-1, 5)).astype(np.float32)

    def _corners(self, transform: feedline.Transform | None) -> tf.Tensor:
        corners = corners_of(tf.reshape(self.value, [-1, 5]))
        return corners if transform is None else transform.apply(corners)

    def _shaped(self, rows: tf.Tensor) -> tf.Tensor:
        shaped = tf.reshape(rows, tf.concat([tf.shape(self.value)[:-1], rows.shape[1:]], 0))
        return tf.ensure_shape(shaped, [*self.value.shape[:-1], rows.shape[1]])


@dataclass(frozen=True, eq=False)
class BoxesAround(feedline.Boxes):
    """Upright boxes that stay tight around the oriented boxes in the field `of`."""

    _: KW_ONLY
    of: str = "oriented_boxes"

    def resolve(self, example: feedline.Example) -> Self:
        oriented = self._oriented(example)
        if not (oriented and oriented.pending and self.pending):
            return super().resolve(example)
        return self.with_value(oriented.visible_bounds(example.views[str(self.view)]))

    def visible_share(self, example: feedline.Example) -> tf.Tensor:
        oriented = self._oriented(example)
        return oriented.visible_share(example) if oriented else super().visible_share(example)

    def draw(self, name: str, example: feedline.Example, panels: feedline.Panels) -> None:
        if not self._oriented(example):
            super().draw(name, example, panels)

    def _oriented(self, example: feedline.Example) -> OrientedBoxes | None:
        found = example.find(OrientedBoxes).get(self.of)
        return (
            found
            if found and self.view in example.views and (found.view, found.axes) == (self.view, self.axes)
            else None
        )

"""What the targets for boxes on a grid share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import tensorflow as tf
from pydantic import Field, PositiveInt

import feedline
from feedline_plugins.targets.from_labels import _FromLabels

Iou = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class _Detection(_FromLabels):
    _box_kind: ClassVar[type[feedline.Planar]] = feedline.Boxes

    boxes: str = "boxes"
    """The field of boxes."""
    classes: str = "classes"
    """The field of their class ids."""
    crowd: str = "is_crowd"
    """The flags of boxes that hold a crowd and are never positive. They are read from any data that has them."""
    max_detections: PositiveInt = 100
    """The most boxes that the decoder gives for a row."""
    min_score: feedline.Fraction = 0.05
    """The decoder gives only boxes that score above this."""
    canvas: tuple[int, int] = feedline.derived()
    ids: range = feedline.derived()

    @property
    def extra_labels(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.crowd,)

    def prepare(self, data: feedline.Survey) -> Self:
        if data.field(self.boxes, self._box_kind).axes != ("instances",):
            raise feedline.ConfigError("needs a box for each instance, but the row is a single instance.", "boxes")
        first = data.field(self.classes, feedline.Classes).first
        return replace(self, canvas=data.canvas, ids=range(first, first + data.class_count(self.classes)))

    def _grid(self, stride: int) -> tuple[int, int]:
        return -(-self.canvas[0] // stride), -(-self.canvas[1] // stride)

    def _columns(self, example: feedline.Example) -> tf.Tensor:
        """The instances' classes, counted from 0."""
        return tf.cast(example.field(self.classes).value, tf.int32) - self.ids[0]

    def _single(self, example: feedline.Example) -> tf.Tensor:
        """Which instances are no crowds."""
        if self.crowd in example:
            return ~tf.cast(example.field(self.crowd).value, tf.bool)
        return tf.ones([example.length("instances")], tf.bool)

    def _detections(self, boxes: Any, columns: Any, scores: Any) -> dict[str, Any]:
        """The decoders' result, from candidates in order of falling score."""
        found = scores > self.min_score
        return {
            "boxes": tf.where(found[..., None], boxes, 0.0),
            "classes": tf.where(found, tf.cast(columns, tf.int32) + self.ids[0], 0),
            "scores": tf.where(found, scores, 0.0),
            "num_instances": tf.math.count_nonzero(found, 1, dtype=tf.int32),
        }


def centers_and_sizes(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """(x, y) and (width, height) of boxes [N, 4]."""
    low, high = tf.split(boxes, 2, 1)
    return (low + high) * 0.5, high - low


def corners(centers: Any, sizes: Any) -> tf.Tensor:
    return tf.concat([centers - sizes / 2, centers + sizes / 2], -1)


def picture_panel(panels: feedline.Panels, name: str, canvas: tuple[int, int]) -> Any:
    """A new panel that shows the row's picture again, without its labels."""
    for image in [image for axes in panels.axes.values() for image in axes.images][:1]:
        panels.picture(name, np.asarray(image.get_array()), canvas)
    panels[name].set(xlim=(0, canvas[1]), ylim=(canvas[0], 0))
    return panels[name]

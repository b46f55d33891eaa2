"""Steps that count, drop or add the objects of a point cloud."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import tensorflow as tf
from pydantic import NonNegativeInt, PositiveInt

import feedline
from feedline_plugins.class_lists import ClassList, of_classes
from feedline_plugins.lidar.boxes import count_inside, inside_any, overlap
from feedline_plugins.lidar.fields import boxes_3d, first, wanted_boxes
from feedline_plugins.look_up import among


@dataclass(frozen=True)
class CountPoints(feedline.Augmentation):
    """Set `bboxes_3d_num_points` to the number of points that each 3D box holds at this place in the chain."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        axes = boxes_3d(example).axes
        return example.set(bboxes_3d_num_points=feedline.Field(_points_inside(example), axes))


@dataclass(frozen=True)
class FilterObjects(feedline.Augmentation):
    """Drop 3D objects by class, difficulty or the points inside them. Their points stay."""

    example_options: ClassVar[Mapping[str, Any]] = {"classes": [1], "min_points": 5}

    classes: ClassList | None = None
    """The names or ids to keep. Unset: all."""
    difficulties: list[int] | None = None
    """The values to keep. KITTI has 3 easy, 2 moderate, 1 hard and 0 ignored. Unset: all."""
    difficulty_field: str = "difficulties"
    """Where those are. For Waymo it is usually `single_frame_detection_difficulties`."""
    min_points: NonNegativeInt = 0
    """The fewest points that a box must hold at this place in the chain."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        (axis,) = boxes_3d(example).axes
        if self.classes is not None:
            example = example.keep(axis, of_classes(first(example, feedline.Classes), self.classes))
        if self.difficulties is not None:
            example = example.keep(axis, among(example.field(self.difficulty_field).value, self.difficulties))
        return example.keep(axis, _points_inside(example) >= self.min_points) if self.min_points else example


@dataclass(frozen=True)
class PasteObjects(feedline.Augmentation):
    """Add the objects of other frames, with their points, wherever they touch no box of this one.

    The frames are drawn from the training data itself, so no object database is needed. Each object keeps its place,
    and replaces the points that were there. Put this step before those that move the world.
    """

    frames: PositiveInt = 2
    """How many other frames give their objects."""
    classes: ClassList | None = None
    """The names or ids to paste. Unset: all."""
    min_points: NonNegativeInt = 5
    """The fewest points that a pasted object has."""

    def examples_per_row(self) -> int:
        return 1 + self.frames

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        first(example, feedline.Points3D)
        if flat := [*example.find(feedline.Image), *example.find(feedline.Boxes)]:
            raise feedline.ConfigError(f"cannot show its objects in {', '.join(flat)}. Turn those off under `format`.")
        for _ in range(self.frames):
            example = self._paste(example.render(), example.partner(rng).render())
        return example

    def _paste(self, example: feedline.Example, other: feedline.Example) -> feedline.Example:
        boxes, points = boxes_3d(example), first(example, feedline.Points3D)
        (objects,), (cloud,) = boxes.axes, points.axes
        chosen = wanted_boxes(other) & ~tf.reduce_any(overlap(boxes_3d(other), boxes), 1)
        if self.classes is not None:
            chosen &= of_classes(first(other, feedline.Classes), self.classes)
        other = other.keep(objects, chosen)
        other = other.keep(objects, _points_inside(other) >= self.min_points)
        pasted = boxes_3d(other)
        other = other.keep(cloud, inside_any(first(other, feedline.Points3D).value, pasted))
        example = example.keep(cloud, ~inside_any(points.value, pasted)).count("pasted_objects", other.length(objects))
        # Pasted points go first, so that a limit on points cannot leave a pasted box empty.
        for axis, front, back in (objects, example, other), (cloud, other, example):
            names = [name for name, field in example.fields.items() if axis in field.axes]
            example = example.set(**{name: front.field(name).concat(axis, [back.field(name)]) for name in names})
        return example


def _points_inside(example: feedline.Example) -> tf.Tensor:
    return count_inside(first(example, feedline.Points3D).value, boxes_3d(example))

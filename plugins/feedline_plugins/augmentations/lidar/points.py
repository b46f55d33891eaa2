"""Steps that drop or reorder the points of a cloud. Dropped points are counted."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass
from typing import Annotated

import pydantic
import tensorflow as tf

import feedline
from feedline_plugins.lidar.fields import boxes_3d, first, inside_range, name_of
from feedline_plugins.lidar.grid import KITTI_RANGE, Range3D

_Angle = Annotated[float, pydantic.Field(gt=0, le=360)]


@dataclass(frozen=True)
class DropPoints(feedline.Augmentation):
    """Drop points at random."""

    rate: feedline.Fraction = 0.05
    """Each point's chance to be dropped."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        axis = _axis(example)
        return example.keep(axis, ~rng.chance(self.rate, [example.length(axis)]))


@dataclass(frozen=True)
class DropFrustum(feedline.Augmentation):
    """Drop the points that lie in nearly the same direction from the origin as a random point, as if hidden."""

    azimuth: _Angle = 20.0
    """The frustum's whole width, in degrees."""
    elevation: _Angle = 360.0
    """Its whole height, in degrees. 360 takes all heights."""
    beyond: pydantic.NonNegativeFloat = 0.0
    """Points that are nearer than this many metres stay."""
    rate: feedline.Fraction = 1.0
    """The chance that a point in the frustum is dropped."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        example, points = _placed(example)
        x, y, z = tf.unstack(points, 3, axis=1)
        chosen, level = rng.integer(0, tf.maximum(tf.size(x), 1)), tf.sqrt(x * x + y * y)

        def near(angles: tf.Tensor, degrees: float) -> tf.Tensor:
            apart = tf.abs(angles - angles[chosen : chosen + 1])  # an index would fail on an empty cloud
            return tf.minimum(apart, 2 * math.pi - apart) <= math.radians(degrees) / 2

        hidden = near(tf.atan2(y, x), self.azimuth) & near(tf.atan2(z, level), self.elevation)
        hidden &= (level * level + z * z >= self.beyond**2) & rng.chance(self.rate, [tf.size(x)])
        return example.keep(_axis(example), ~hidden)


@dataclass(frozen=True)
class ShufflePoints(feedline.Augmentation):
    """Put the points in a random order, so that a later limit keeps a fair sample and not the first scan lines."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        axis = _axis(example)
        order = tf.random.experimental.stateless_shuffle(tf.range(example.length(axis)), rng.seed(), "philox")
        return example.take(axis, order)


@dataclass(frozen=True)
class KeepInRange(feedline.Augmentation):
    """Keep the points inside an upright block, and the 3D boxes whose centre is inside it."""

    range: Range3D = KITTI_RANGE
    """[xmin, ymin, zmin, xmax, ymax, zmax] in metres. A maximum itself is outside."""
    boxes: bool = True
    """Filter the boxes too. Objects without a 3D box stay."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        example, points = _placed(example)
        example = example.keep(_axis(example), inside_range(tf.unstack(points, 3, axis=1), self.range))
        if not (self.boxes and example.find(feedline.Boxes3D)):
            return example
        boxes = boxes_3d(example)
        inside = inside_range(tf.unstack(boxes.value[:, :3], axis=1), self.range)
        return example.keep(boxes.axes[0], inside | ~boxes.known())


@dataclass(frozen=True)
class KeepInCamera(feedline.Augmentation):
    """Keep the points that a camera sees, after its crops so far. With several cameras, or views, one suffices."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        example, points = _placed(example)
        views = example.views if self.view in (None, "all") else self.view
        seen = []
        for name, camera in example.find(feedline.Camera).items():
            if camera.view and camera.view in ([views] if isinstance(views, str) else views or ()):
                problem = "its picture's size is unknown. Add the images, or set `augment.keep_in_camera=null`."
                feedline.check(tf.reduce_max(example.views[camera.view].size) > 1, name, problem)
                pixels, in_front = example.field(name, feedline.Camera).project(points)
                seen.append(in_front & example.views[camera.view].contains(pixels))
        if not seen:
            raise feedline.ConfigError(f"needs a Camera field, but the fields are: {', '.join(example.fields)}.")
        return example.keep(_axis(example), functools.reduce(operator.or_, seen))


def _axis(example: feedline.Example) -> str:
    return example.fields[name_of(example, feedline.Points3D)].axes[0]


def _placed(example: feedline.Example) -> tuple[feedline.Example, tf.Tensor]:
    """The example with the waiting moves carried out on its points, which are then not moved twice."""
    points = first(example, feedline.Points3D)
    return example.set(**{name_of(example, feedline.Points3D): points}), points.value

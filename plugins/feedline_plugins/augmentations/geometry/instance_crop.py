"""Crops around the one box that `per_instance` leaves."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt

import feedline
from feedline_plugins.augmentations.ranges import NonNegative, NonNegativeRange, PositiveRange, Spread, ends

_Factor = Annotated[FiniteFloat, Field(gt=0)]
_ROUND_OFF = 1e-3  # keeps a whole number from being truncated to the one below


@dataclass(frozen=True)
class CropInstance(feedline.Augmentation):
    """Crop to the instance's box as MARS does. `boxes` gives way to `crop_boxes`: the padded box, before the crop.

    After a loose crop, a rotation fills its corners from the picture around the box.
    """

    mode: Literal["loose", "tight"] = "loose"
    """`loose` pads the box and stretches it to the size. `tight` keeps its aspect ratio and fills at the bottom or
    right."""
    pad: NonNegative = 0.25
    """The share by which a loose box grows. Both ends of an axis get the same, which is less near a border."""
    pad_range: NonNegativeRange | None = None
    """In training, draw `pad` from this range."""
    whole_pixels: bool = False
    """Round a loose box to pixels and truncate the padded one. A tight box is always rounded."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self._crop(example, rng.uniform(*self.pad_range) if self.pad_range else self.pad)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self._crop(example, self.pad)

    def _crop(self, example: feedline.Example, pad: Any) -> feedline.Example:
        size = self.size or example.image_size
        canvas, limit = np.array(size[::-1], np.float32), tf.stack(example.extent[::-1])
        box = _box(example)
        low, high = tf.unstack(tf.round(box) if self.whole_pixels or self.mode == "tight" else box)
        if self.mode == "loose":
            margin = tf.maximum(tf.minimum((high - low) * (pad / 2), tf.minimum(low, limit - high)), 0.0)
            box = tf.stack([low - margin, high + margin])
            box = tf.floor(box + _ROUND_OFF) if self.whole_pixels else box
            low, high = tf.unstack(box)
        sides = tf.maximum(high - low, 1.0)  # an empty box shows one pixel
        low = tf.minimum(low, limit - 1)
        scaled = canvas if self.mode == "loose" else tf.maximum(tf.round(sides * tf.reduce_min(canvas / sides)), 1.0)
        (across, down), (left, top) = tf.unstack(scaled / sides), tf.unstack(-low * (scaled / sides))
        matrix = [[across, 0, left], [0, down, top]]
        example = example.without("boxes").set(crop_boxes=feedline.Boxes(tf.reshape(box, [4]), (), view=None))
        if self.mode == "loose":
            return example.warp(matrix, size, cut=False, may_mirror=False)
        return example.warp(matrix, tf.unstack(scaled)[::-1], may_mirror=False).warp(np.eye(3), size, cut=False)


@dataclass(frozen=True)
class FrameInstance(feedline.Augmentation):
    """Centre the instance's box, keeping its aspect ratio, with as much of its surroundings as the size has room for.

    In training the frame is also scaled, shifted and turned, in the same warp. `boxes` is used up.
    """

    margin: _Factor = 1.25
    """The frame's size over the box's, along the axis that has less room."""
    scale: PositiveRange = (1.0, 1.0)
    """The range of a further factor on the frame's size."""
    shift: NonNegative = 0.0
    """The largest shift of the frame, as a share of the box's size with its margin."""
    shift_p: feedline.Fraction = 1.0
    """The probability of a shift."""
    degrees: Spread = 0.0
    """The largest angle in either direction, or a range. Positive angles turn the picture counter-clockwise."""
    rotate_p: feedline.Fraction = 1.0
    """The probability of a turn."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        scale, shift, angle = rng.uniform(*self.scale), 0.0, None
        if self.shift:
            reach = self.shift * self.margin
            shift = tf.where(rng.chance(self.shift_p), rng.uniform(-reach, reach, [2]), 0.0)
        if any(ends(self.degrees)):
            angle = tf.where(rng.chance(self.rotate_p), rng.uniform(*map(math.radians, ends(self.degrees))), 0.0)
        return self._frame(example, scale, shift, angle)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self._frame(example, 1.0, 0.0, None)

    def _frame(self, example: feedline.Example, scale: Any, shift: Any, angle: Any) -> feedline.Example:
        height, width = self.size or example.image_size
        low, high = tf.unstack(_box(example))
        room = np.array([width, height], np.float32) / self.margin
        zoom = tf.reduce_min(room / tf.maximum(high - low, 1.0)) / scale
        x, y = tf.unstack(low + (high - low) * (0.5 + shift))
        if angle is None:
            matrix = [[zoom, 0, width / 2 - zoom * x], [0, zoom, height / 2 - zoom * y]]
        else:
            cos, sin = zoom * tf.cos(angle), zoom * tf.sin(angle)
            matrix = [[cos, sin, width / 2 - cos * x - sin * y], [-sin, cos, height / 2 + sin * x - cos * y]]
        return example.without("boxes").warp(matrix, (height, width), cut=False, may_mirror=False)


@dataclass(frozen=True)
class HalfBody(feedline.Augmentation):
    """Replace the instance's box by one around the labelled keypoints of its upper or lower body.

    A half needs three labelled keypoints. Where the drawn one has fewer, the other is taken.
    """

    p: feedline.Fraction = 0.3
    lower: tuple[NonNegativeInt, ...] | None = None
    """The keypoints of the lower body, from 0. Unset: those named for a pelvis, hip, knee or ankle."""
    upper_p: feedline.Fraction = 0.7
    """The probability of the upper body."""
    min_keypoints: PositiveInt = 9
    """An instance with fewer labelled keypoints keeps its box."""
    margin: _Factor = 1.2
    """The new box's size over that of its keypoints."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        box, keypoints = _box(example), example.field("keypoints", feedline.Keypoints)
        lower = self._lower(keypoints)
        points, labelled = keypoints.value[:, :2], keypoints.value[:, 2] > 0
        halves = labelled & np.stack([lower, ~lower])
        lower_count, upper_count = tf.unstack(tf.reduce_sum(tf.cast(halves, tf.int32), 1))
        upper = (upper_count >= 3) & (rng.chance(self.upper_p) | (lower_count < 3))
        chosen = tf.gather(halves, tf.cast(upper, tf.int32))[:, None]
        low, high = tf.reduce_min(tf.where(chosen, points, 1e9), 0), tf.reduce_max(tf.where(chosen, points, -1e9), 0)
        half = (low + high) / 2 + (high - low) * (np.array([[-0.5], [0.5]], np.float32) * self.margin)
        enough = (lower_count + upper_count >= self.min_keypoints) & (upper | (lower_count >= 3))
        return example.set(boxes=tf.reshape(tf.where(enough, half, box), [4]))

    def _lower(self, keypoints: feedline.Keypoints) -> np.ndarray:
        count, legs = keypoints.value.shape[0], ("pelvis", "hip", "knee", "ankle")
        named = [part for part, name in enumerate(keypoints.names) if any(leg in name.lower() for leg in legs)]
        parts = named if self.lower is None else self.lower
        if not parts or max(parts) >= count:
            raise feedline.ConfigError(f"must list the lower body's keypoints, from 0 to {count - 1}.", "lower")
        return np.isin(np.arange(count), parts)


def _box(example: feedline.Example) -> tf.Tensor:
    """[2, 2]: the lowest and the highest corner."""
    boxes = example.find(feedline.Boxes).get("boxes")
    if boxes is None or boxes.axes:
        raise feedline.ConfigError("needs one instance with its `boxes`. Put it after `per_instance`, before any crop.")
    return tf.reshape(boxes.uncut(), [2, 2])

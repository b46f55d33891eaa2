"""The labels of MARS's training and evaluation readers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.overflow import fitted
from feedline_plugins.targets.pose.heatmaps import Heatmaps

_USUAL_OTHERS = 8
_READ = ("keypoints", "keypoints_visibility", "keypoints_weights", "area")
_USED_UP = {
    *(prefix + name for prefix in ("", "other_", "source_") for name in _READ),
    *("crop_boxes", "source_boxes", "source_size", "sigma_factor"),
}


@dataclass(frozen=True, kw_only=True)
class MarsHeatmaps(Heatmaps):
    """`heatmaps`, `parts` [B, 2K] (centres, as shares of the map) and `part_visibilities`. It uses up `keypoints`."""

    area_scaling: bool = False
    """Multiply each sigma by twice the square root of the instance's `area`, in cells."""
    background: bool = False
    """Add `background_heatmaps`: the sum of the row's own maps with left and right swapped, and of the maps of other
    instances' visible points in the crop, both swapped and not. It needs `per_instance` with `others`."""
    background_occluded: bool = False
    """Count the occluded points of other instances too."""
    max_others: PositiveInt | None = field(default=None, metadata={"former_default": _USUAL_OTHERS})
    """How many other instances in one crop reach the background. More are clipped and counted. Unset: 8, and more
    are a fault."""

    def prepare(self, data: feedline.Survey) -> Self:
        prepared = super().prepare(data)
        if self.area_scaling:
            data.field("area")
        if self.background and "other_keypoints" not in data.fields:
            raise feedline.ConfigError("needs `augment.per_instance.others=true`.", "background")
        if self.background and prepared.pairs is None:
            raise feedline.ConfigError("swaps left and right. Set `format.skeleton` or `format.pairs`.", "background")
        return prepared

    def __call__(self, example: feedline.Example) -> feedline.Example:
        if self.area_scaling:
            cells = (
                tf.convert_to_tensor(example.canvas.transform.matrix)[:2, :2] * (self.grid[::-1] / self.extent)[:, None]
            )
            factor = 2 * tf.reduce_min(tf.norm(cells, axis=0))
            example = example.set(sigma_factor=factor)
        if "others" in example.axes:
            shown = tf.reduce_any(example["other_keypoints"][..., 2] > 0, 1)
            example = example.take("others", tf.where(shown)[:, 0])
            example = fitted(example, "others", self.max_others, _USUAL_OTHERS, "max_others")
        return example

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        rest = {name: label for name, label in labels.items() if name not in _USED_UP}
        return features, rest | self.encode(labels)

    def encode(self, labels: feedline.Tensors) -> feedline.Tensors:
        maps = self.maps(labels, self._sigma(labels, "area"))
        parts = self.centers(labels["keypoints"]) / self.grid[::-1]
        encoded = {
            "heatmaps": self.stacked(maps),
            "parts": tf.reshape(parts, [-1, 2 * self.count]),
            "part_visibilities": labels["keypoints_visibility"],
        }
        if self.background:
            across, down = self.profiles(labels["other_keypoints"], self._sigma(labels, "other_area"))
            counted = labels["other_keypoints_visibility"] >= (1 if self.background_occluded else 2)
            # In float64, since a GPU multiplies float32 in TF32.
            down = tf.cast(down, tf.float64) * tf.cast(counted, tf.float64)[:, :, None]
            others = tf.cast(tf.einsum("bnyk,bnxk->byxk", down, tf.cast(across, tf.float64)), tf.float32)
            encoded["background_heatmaps"] = self.stacked(others + tf.gather(maps + others, self.counterparts, axis=-1))
        return encoded

    def _sigma(self, labels: feedline.Tensors, name: str) -> Any:
        sigma = np.array(self.sigma, np.float32)
        if not self.area_scaling:
            return sigma
        area = labels[name]
        factor = tf.sqrt(area) * tf.reshape(labels["sigma_factor"], [-1, *[1] * (area.shape.rank - 1)])
        return tf.maximum(factor[..., None, None] * sigma, 1e-6)  # filler rows have the area 0


@dataclass(frozen=True)
class MarsLabels(feedline.Target):
    """The labels of MARS's evaluation, as shares of the whole image: `boxes`, `crop_boxes` and `parts` [B, 2K], with
    `part_visibilities` and `image_size` (height, width).

    It needs `per_instance` with `keep_source`, and `crop_instance`.
    """

    def prepare(self, data: feedline.Survey) -> Self:
        if not {"source_keypoints", "crop_boxes"} <= data.fields.keys():
            raise feedline.ConfigError("needs `augment.per_instance.keep_source=true` and the step `crop_instance`.")
        return self

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        def shares(pixels: tf.Tensor) -> tf.Tensor:
            count = pixels.shape[1:].num_elements()
            sides = tf.tile(labels["source_size"][:, ::-1], [1, count // 2])
            return tf.math.divide_no_nan(tf.reshape(pixels, [-1, count]), sides)

        rest = {name: label for name, label in labels.items() if name not in _USED_UP}
        return features, rest | {
            "boxes": shares(labels["source_boxes"]),
            "parts": shares(labels["source_keypoints"]),
            "part_visibilities": labels["source_keypoints_visibility"],
            "image_size": labels["source_size"],
            "crop_boxes": shares(labels["crop_boxes"]),
        }

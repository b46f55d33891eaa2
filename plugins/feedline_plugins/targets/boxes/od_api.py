"""The features and labels that the Object Detection API hands to its models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.overflow import fitted
from feedline_plugins.targets.decoders import as_tensor, numpy_if_eager

_USUAL_POINTS = 336
_PREFIX = "groundtruth_"
_PREFIXED = (
    *("boxes", "classes", "confidences", "weights", "area", "is_crowd", "group_of", "difficult", "track_ids"),
    *("image_classes", "image_confidences", "verified_neg_classes", "not_exhaustive_classes"),
    *("labeled_classes", "label_types", "label_weights"),
    *("keypoints", "keypoint_depths", "keypoint_depth_weights", "dp_surface_coords"),
)
_NAMES = {
    **{name: _PREFIX + name for name in _PREFIXED},
    "num_instances": "num_groundtruth_boxes",
    "masks": "groundtruth_instance_masks",
    "mask_weights": "groundtruth_instance_mask_weights",
    "keypoints_visibility": "groundtruth_keypoint_visibilities",
    "keypoints_weights": "groundtruth_keypoint_weights",
    "densepose_num": "groundtruth_dp_num_points",
    "densepose_parts": "groundtruth_dp_part_ids",
}
_WITH_DETECTIONS = ("true_image_shape", "detection_classes", "detection_scores", "num_detections")


@dataclass(frozen=True)
class OdApi(feedline.Target):
    """Give features and labels the names and layouts of the TensorFlow Object Detection API.

    `image` is float32 from 0 to 255, with any additional channels appended. Other plugins' labels are passed on.
    Coordinates are y before x, as shares of the padded image, and unlabelled keypoints are NaN. For one-hot classes,
    run `one_hot` with `into: groundtruth_classes` first.

    Without the batch axis, for N instances, Q classes and A additional channels, the features are:

    - `image` [H, W, 3 + A], and as uint8 `original_image` [H, W, 3] and `image_additional_channels` [H, W, A];
    - `true_image_shape` [3], beyond which there is only padding, and the stored `original_image_spatial_shape` [2];
    - `hash`, of the source id, or without one of the file name and the image's bytes;
    - `context_features` [vectors, length], `valid_context_size` and `context_feature_length`;
    - with `keep_strings=true`: `source_id`, `filename`, `key` and `context_features_image_id_list`.

    The labels are `num_groundtruth_boxes`, `multiclass_scores`, `is_annotated` and, after the prefix `groundtruth_`:

    - `boxes` [N, 4], and `classes` and `confidences` [N, Q], whose first column is the id 1;
    - [N]: `weights`, `area`, `is_crowd`, `group_of`, `difficult`, `track_ids`, `label_types` and `label_weights`. Flags
      are int32;
    - [Q]: `image_classes`, `image_confidences`, `verified_neg_classes`, `not_exhaustive_classes` and `labeled_classes`;
    - `instance_masks`, float32 [N, H, W], which `finish=device` sends as uint8, and `instance_mask_weights` [N]. At
      1024 × 1024, 100 masks take 400 MiB for each picture;
    - `keypoints` [N, K, 2], and [N, K]: `keypoint_visibilities`, `keypoint_weights`, `keypoint_depths` and
      `keypoint_depth_weights`;
    - `dp_num_points` [N], `dp_part_ids` [N, 336] and `dp_surface_coords` [N, 336, 4], as y, x, v, u.
    """

    densepose_points: PositiveInt | None = field(default=None, metadata={"former_default": _USUAL_POINTS})
    """How many DensePose points an object can have, unless `padding` sizes the axis `densepose`. More are clipped and
    counted. Unset: 336, and more are a fault."""
    use_multiclass_scores: bool = False
    """Take `groundtruth_classes` from the field `multiclass_scores`, without its background column."""
    size: tuple[int, int] = feedline.derived()
    channels: tuple[str, ...] = feedline.derived(())
    first_class: int = feedline.derived(1)

    def prepare(self, data: feedline.Survey) -> Self:
        data.field("boxes", feedline.Boxes)
        if self.use_multiclass_scores and "multiclass_scores" not in data.fields:
            raise feedline.ConfigError("needs `multiclass_scores` in `format.load`.", "use_multiclass_scores")
        view = data.field("image", feedline.Image).view
        images = (
            name for name, found in data.fields.items() if isinstance(found, feedline.Image) and found.view == view
        )
        channels = tuple(name for name in images if name != "image")
        first = getattr(data.fields.get("classes"), "first", self.first_class)
        return replace(self, size=data.canvas, channels=channels, first_class=first)

    def __call__(self, example: feedline.Example) -> feedline.Example:
        if "densepose" in example.axes and "densepose" not in example.sizes:
            example = fitted(example, "densepose", self.densepose_points, _USUAL_POINTS, "densepose_points")
        if "original_image" in example:
            example = self._with_sized_original(example)
        if "weights" not in example:
            example = example.set(weights=feedline.Field(tf.ones([example.length("instances")]), ("instances",)))
        depth = sum(example[name].shape[-1] for name in ("image", *self.channels))
        right, bottom = tf.unstack(tf.cast(tf.round(example.window()[2:]), tf.int32), 2)
        return example.set(true_image_shape=feedline.Field(tf.stack([bottom, right, depth]), role="feature"))

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        features.pop("transform_original_image", None)
        if self.channels:
            features["image_additional_channels"] = tf.concat([features.pop(name) for name in self.channels], -1)
            extra = tf.cast(features["image_additional_channels"], features["image"].dtype)
            features["image"] = tf.concat([features["image"], extra], -1)
        features["image"] = tf.cast(features["image"], tf.float32)
        labels = self._relaid(labels)
        return features, {_NAMES.get(name, name): labels[name] for name in labels}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """`boxes` in pixels of the batch's image and what belongs to them, from labels or from a model's detections.

        Detections are as the API's `postprocess` gives them: `detection_boxes` as shares of `true_image_shape`, which
        must be passed with them, `detection_classes` from 0, `detection_scores` and `num_detections`.
        """
        if "detection_boxes" not in predictions:
            found = {"boxes": _in_pixels(predictions[_PREFIX + "boxes"], self.size)}
            if (count := _NAMES["num_instances"]) in predictions:
                found["num_instances"] = as_tensor(predictions[count], tf.int32)
            return found
        if missing := [name for name in _WITH_DETECTIONS if name not in predictions]:
            raise feedline.ConfigError(f"needs {', '.join(missing)} among the outputs, to decode `detection_boxes`.")
        shape, classes, scores, count = (as_tensor(predictions[name], tf.float32) for name in _WITH_DETECTIONS)
        return {
            "boxes": _in_pixels(predictions["detection_boxes"], shape[:, None, :2]),
            "classes": tf.cast(classes, tf.int32) + self.first_class,
            "scores": scores,
            "num_instances": tf.cast(count, tf.int32),
        }

    def _with_sized_original(self, example: feedline.Example) -> feedline.Example:
        """An original that no step has resized is stretched to the size of the image."""
        original = replace(example, view="original_image")
        if all(isinstance(side, int) for side in original.size):
            return example
        (height, width), (rows, columns) = self.size, original.extent
        resized = original.warp([[width / columns, 0, 0], [0, height / rows, 0]], self.size, may_mirror=False)
        return replace(resized, view=example.view)

    def _relaid(self, labels: feedline.Tensors) -> feedline.Tensors:
        def shares(points: tf.Tensor) -> tf.Tensor:
            return points[..., ::-1] / np.array(self.size, np.float32)

        boxes = labels["boxes"]
        labels["boxes"] = tf.concat([shares(boxes[..., :2]), shares(boxes[..., 2:])], -1)
        if _PREFIX + "classes" in labels:
            classes = labels.pop(_PREFIX + "classes")
            if self.use_multiclass_scores:
                classes = labels["multiclass_scores"][..., -classes.shape[-1] :]
            labels["classes"] = labels["confidences"] = classes
        if "masks" in labels:
            labels["masks"] = tf.cast(labels["masks"], tf.float32)
        if "keypoints" in labels:
            labelled = labels["keypoints_visibility"] = labels["keypoints_visibility"] > 0
            real = tf.sequence_mask(labels["num_instances"], boxes.shape[1])[..., None]
            labels["keypoints"] = tf.where((real & ~labelled)[..., None], np.nan, shares(labels["keypoints"]))
        if "densepose_points" in labels:
            surface = [shares(labels.pop("densepose_points")), labels.pop("densepose_uv")[..., ::-1]]
            labels["dp_surface_coords"] = tf.concat(surface, -1)
        return labels


def _in_pixels(boxes: Any, size: Any) -> tf.Tensor:
    """xmin, ymin, xmax, ymax, from ymin, xmin, ymax, xmax as shares of a (height, width)."""
    extent = tf.cast(tf.concat([size, size], -1), tf.float32)
    return tf.gather(as_tensor(boxes, tf.float32) * extent, [1, 0, 3, 2], axis=-1)

"""The way back from a batch's pixels to those of the source images: one more warp, by the inverse matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import CPU
from feedline.errors import ConfigError
from feedline.example.example import Example
from feedline.example.planar import Boxes, Keypoints, Planar
from feedline.geometry.transform import Form
from feedline.geometry.view import View

NO_WAY_BACK = "has a step whose warp is no matrix, so results cannot be mapped back. Give that step `only: train`."
_VARYING = {Form.ALIGNED: ("x0x", "0xx"), Form.AFFINE: ("xxx", "xxx"), Form.PROJECTIVE: ("xxx", "xxx", "xxx")}


def warped_back(example: Example, transform: tf.Tensor, form: Form, size: Sequence[Any] | None = None) -> Example:
    """The example on its source of (height, width) `size`, from which `transform` led to its canvas."""
    back = tf.linalg.inv(transform)
    # A literal 0 tells the warp its form, which some kinds must know.
    matrix = [[back[i, j] if x == "x" else 0 for j, x in enumerate(xs)] for i, xs in enumerate(_VARYING[form])]
    return example.warp(matrix, size)


def checked(transforms: Any) -> np.ndarray:
    """Matrices that lead back. The zeros of a filler row become the identity."""
    transforms = np.asarray(transforms, np.float32)
    if not np.isfinite(transforms).all():
        raise ConfigError(NO_WAY_BACK, "augment")
    return np.where(transforms.any((-2, -1), keepdims=True), transforms, np.eye(3, dtype=np.float32))


def points_to_source(points: Any, transform: Any, pairs: Sequence[tuple[int, int]] = ()) -> np.ndarray:
    """Map points [B, ..., 2] back through `features["transform"]` [B, 3, 3].

    With `pairs`, the last axis but one holds keypoints, and mirrored rows get left and right swapped back.
    """
    points = np.asarray(points, np.float32)
    keypoints = np.concatenate([points, np.ones_like(points[..., :1])], -1)
    return np.array(_rows(keypoints, checked(transform), tuple((int(a), int(b)) for a, b in pairs)))[..., :2]


def boxes_to_source(boxes: Any, transform: Any) -> np.ndarray:
    """Map boxes [B, ..., 4] back through `features["transform"]` [B, 3, 3]."""
    return np.array(_rows(np.asarray(boxes, np.float32), checked(transform), None))


@tf.function(autograph=False)
def _rows(values: tf.Tensor, transforms: tf.Tensor, pairs: tuple[tuple[int, int], ...] | None) -> tf.Tensor:
    """Of keypoints, or without `pairs` of boxes. The sources' sizes are not known, so nothing is cut to them."""

    def row(given: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        value, transform = given
        axes = tuple(map(str, range(value.shape.rank - 1)))
        found: Planar = Boxes(value, axes) if pairs is None else Keypoints(value, axes, pairs=pairs)
        example = warped_back(Example({"it": found}, views={"image": View.of((1, 1))}), transform, Form.PROJECTIVE)
        return example.find(Boxes)["it"].uncut() if pairs is None else example["it"]

    with tf.device(CPU):
        return tf.map_fn(row, (values, transforms), fn_output_signature=tf.float32)

"""Work on pixels that waits for the render."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from feedline.render.color import to_uint8


@dataclass(frozen=True)
class Kernel:
    """A change of pixels that moves nothing, for `Example.filter`. It is written once for each renderer.

    A subclass is a frozen dataclass of plain values. What differs from row to row comes as `values`. Both methods get
    uint8 `pixels` [H, W, 3], which they must not change, and return a new picture like it.
    """

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        """For the `graph` renderer. `shown` is bool [H, W], and false on fill."""
        raise NotImplementedError

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        """For the `opencv` renderer. `shown` is uint8 [H, W], and 0 on fill; or None where there is no fill."""
        raise NotImplementedError


@dataclass(frozen=True)
class Blend(Kernel):
    """Takes another picture, and the share that the first one keeps."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        other, share = values
        return to_uint8(tf.cast(pixels, tf.float32) * share + tf.cast(other, tf.float32) * (1 - share))

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        other, share = values
        return cv2.addWeighted(pixels, float(share), other, 1 - float(share), 0).reshape(pixels.shape)


@dataclass(frozen=True)
class Cover(Kernel):
    """Takes another picture, and the pixels (bool [H, W]) in which that shows."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        other, where = values
        return tf.where(where[..., None], other, pixels)

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        other, where = values
        cv2.copyTo(other, where.view(np.uint8), covered := pixels.copy())
        return covered

"""The work on pixels of the steps that need more than a matrix or a table, once by ops and once by OpenCV."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

import feedline

_LEVELS = np.arange(256, dtype=np.int32)
_SOFT = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_CENTRE = np.diag(np.array([0, 1, 0], np.float32))


@dataclass(frozen=True)
class Smoothing(feedline.Kernel):
    """Takes weights of odd length, which it applies along both axes."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        return feedline.to_uint8(_smooth(pixels, values[0]))

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        smoothed = cv2.sepFilter2D(pixels, cv2.CV_32F, values[0], values[0], borderType=cv2.BORDER_REPLICATE)
        return cv2.convertScaleAbs(smoothed)


@dataclass(frozen=True)
class Sharpening(feedline.Kernel):
    """Takes the factor on the difference from a smoothed copy."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        exact = tf.cast(pixels, tf.float32)
        smoothed = (_smooth(pixels, tf.ones([3])) + 4 * exact) / 13
        return feedline.to_uint8(smoothed + values[0] * (exact - smoothed))

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        return cv2.filter2D(pixels, -1, _SOFT + values[0] * (_CENTRE - _SOFT), borderType=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Compressing(feedline.Kernel):
    """Takes the quality of a JPEG."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        file = tf.raw_ops.EncodeJpegVariableQuality(images=pixels, quality=values[0])
        return tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        _, file = cv2.imencode(
            ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(values[0])]
        )
        decoded: Any = cv2.imdecode(file, cv2.IMREAD_COLOR)
        return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)


@dataclass(frozen=True)
class _FromHistogram(feedline.Kernel, ABC):
    @abstractmethod
    def table(self, counts: Any, arrays: Any) -> Any:
        """[3, 256] from each channel's histogram, int32 [3, 256]. `arrays` is NumPy, or TensorFlow's likeness of it."""

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        entries = tf.nn.bias_add(tf.cast(pixels, tf.int32), [0, 256, 512])
        counted = tf.reshape(tf.boolean_mask(entries, shown), [-1])
        counts = tf.raw_ops.Bincount(arr=counted, size=768, weights=tf.zeros([0], tf.int32))
        table = tf.clip_by_value(self.table(tf.reshape(counts, [3, 256]), tf.experimental.numpy), 0, 255)
        return tf.gather(tf.cast(tf.reshape(table, [-1]), tf.uint8), entries)

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        counts = np.array([cv2.calcHist([pixels], [channel], shown, [256], [0, 256]) for channel in range(3)], np.int32)
        table = self.table(counts.reshape(3, 256), np).clip(0, 255)
        return cv2.LUT(pixels, np.ascontiguousarray(table.T[None], np.uint8))


@dataclass(frozen=True)
class Flattening(_FromHistogram):
    def table(self, counts: Any, arrays: Any) -> Any:
        below = arrays.cumsum(counts, 1, np.int32) - counts
        step = arrays.max(arrays.where(counts > 0, below, np.int32(0)), 1, keepdims=True) // 255
        return arrays.where(step > 0, (below + step // 2) // arrays.maximum(step, np.int32(1)), _LEVELS)


@dataclass(frozen=True)
class Stretching(_FromHistogram):
    cutoff: float = 0.0

    def table(self, counts: Any, arrays: Any) -> Any:
        up_to = arrays.cumsum(counts, 1, np.int32)
        total = up_to[:, -1:]
        ignored = arrays.asarray(arrays.asarray(total, np.float32) * np.float32(self.cutoff), np.int32)
        low, high = (
            arrays.sum(each <= ignored, 1, np.int32, keepdims=True) for each in (up_to, total - up_to + counts)
        )
        span = 255 - high - low
        return arrays.where(span > 0, (-low + _LEVELS) * 255 // arrays.maximum(span, np.int32(1)), _LEVELS)


@dataclass(frozen=True)
class Erasing(feedline.Kernel):
    """Takes boxes [N, 4]."""

    color: int | tuple[int, int, int]

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        hidden = covered(values[0], tf.unstack(tf.shape(pixels)[:2]))
        return tf.where(hidden[..., None], tf.constant(self.color, tf.uint8), pixels)

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        erased, color = pixels.copy(), np.broadcast_to(self.color, 3).tolist()
        for left, top, right, bottom in np.ceil(values[0] - 0.5).astype(int).tolist():
            if left < right and top < bottom:
                cv2.rectangle(erased, (left, top), (right - 1, bottom - 1), color, cv2.FILLED)
        return erased


@dataclass(frozen=True)
class OneOfKernels(feedline.Kernel):
    """Takes the number of the kernel to apply, and then the values that each of them gets. None changes nothing."""

    kernels: tuple[feedline.Kernel | None, ...]

    def with_ops(self, pixels: tf.Tensor, shown: tf.Tensor, *values: Any) -> tf.Tensor:
        def apply(kernel: feedline.Kernel | None) -> tf.Tensor:
            return kernel.with_ops(pixels, shown, *values[1:]) if kernel else pixels

        return tf.switch_case(values[0], [functools.partial(apply, kernel) for kernel in self.kernels])

    def with_numpy(self, pixels: np.ndarray, shown: np.ndarray | None, *values: Any) -> np.ndarray:
        return kernel.with_numpy(pixels, shown, *values[1:]) if (kernel := self.kernels[values[0]]) else pixels


def covered(boxes: tf.Tensor, size: tuple[Any, Any]) -> tf.Tensor:
    """bool [height, width]: the pixels whose centre lies in any of the boxes [N, 4]."""

    def between(low: tf.Tensor, high: tf.Tensor, length: Any) -> tf.Tensor:
        centers = tf.range(length, dtype=tf.float32) + 0.5
        return tf.cast((centers >= low) & (centers < high), tf.float32)

    left, top, right, bottom = tf.split(boxes, 4, 1)
    return tf.matmul(between(top, bottom, size[0]), between(left, right, size[1]), transpose_a=True) > 0


def _smooth(pixels: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """float32: the picture convolved with a kernel of odd length along both axes, with its border repeated."""
    values, radius = tf.cast(pixels, tf.float32), kernel.shape[0] // 2
    for _ in range(2):
        # The op is fastest along its channels, so all values of a row are handed to it as channels.
        rows, columns, channels = tf.unstack(tf.shape(values))
        padded = tf.gather(values, tf.clip_by_value(tf.range(-radius, rows + radius), 0, rows - 1))
        smoothed = tf.raw_ops.DepthwiseConv2dNative(
            input=tf.reshape(padded, [1, -1, 1, columns * channels]),
            filter=tf.tile(kernel[:, None, None, None], [1, 1, columns * channels, 1]),
            strides=[1, 1, 1, 1],
            padding="VALID",
        )
        values = tf.transpose(tf.reshape(smoothed, [rows, columns, channels]), [1, 0, 2])
    return values

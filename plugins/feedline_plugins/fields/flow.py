"""Optical flow."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf

import feedline

_ZERO, _STEPS = 2**15, 64  # KITTI stores 64 × the vector + 2^15
_UNKNOWN = 1e9  # Middlebury's files mark a missing vector by a larger number


@dataclass(frozen=True, eq=False)
class Flow(feedline.Raster):
    """float32 [H, W, 2]: how far each pixel moves along x and y to the next frame, or NaN where that is not known.

    Vectors turn and scale with every warp. A PNG file is coded as KITTI's are: 16 bits of x, y and validity.
    Arrays hold plain vectors, as does a TIFF file with `channels: 2`.
    The batch gets `<name>` [H, W, 2], with 0 for NaN, and `<name>_valid` [H, W].
    """

    stored: ClassVar[Mapping[str, Any]] = {"type": "bytes", "channels": 2}

    _: KW_ONLY
    role: Literal["feature", "label"] = "label"
    pad_value: float = math.nan
    channels: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", "float32")
        super().__post_init__()

    def wanted(self) -> str | None:
        fits = self.encoded or (self.value.dtype == tf.float32 and self.value.shape.is_compatible_with([None, None, 2]))
        return None if fits and not self.axes else "takes float32 [height, width, 2], without an axis"

    def decoded(self, stored: tf.Tensor) -> tf.Tensor:
        if stored.shape[-1] != 3:
            return tf.where(tf.reduce_all(tf.abs(stored) < _UNKNOWN, -1, keepdims=True), stored, np.nan)
        problem = "it is not coded as KITTI's flow is: in 16 bits, with a third channel of 0 and 1."
        with tf.control_dependencies(feedline.check(tf.reduce_max(stored[..., 2]) <= 1, None, problem)):
            return tf.where(stored[..., 2:] > 0, (stored[..., :2] - _ZERO) / _STEPS, np.nan)

    def turned(self, value: tf.Tensor, transform: feedline.Transform, sources: tf.Tensor) -> tf.Tensor:
        known = tf.math.is_finite(value)
        moved = transform.apply(sources + tf.where(known, value, 0.0)) - transform.apply(sources)
        return tf.where(known, moved, np.nan)

    def combined(self, sources: Sequence[Self], join: Callable[[list[tf.Tensor]], tf.Tensor]) -> Self:
        """A vector that ends in another picture's part of the canvas is no longer known."""
        flow = super().combined(sources, join).value
        origins = join([_places(each.value, number) for number, each in enumerate(sources)])
        starts = _places(flow, 0)
        steps = tf.cast(tf.round(tf.where(tf.math.is_finite(flow), flow, 0.0)), tf.int32)[..., ::-1]
        ends = tf.clip_by_value(starts[..., :2] + steps, 0, tf.shape(flow)[:2] - 1)
        expected = origins + tf.pad(ends - starts[..., :2], [[0, 0], [0, 0], [0, 1]])
        whole = tf.reduce_all(tf.gather_nd(origins, ends) == expected, -1, keepdims=True)
        return self.with_value(tf.ensure_shape(tf.where(whole, flow, np.nan), flow.shape))

    def outputs(self, name: str) -> dict[str, tf.Tensor]:
        valid = tf.reduce_all(tf.math.is_finite(self.value), -1)
        return {name: tf.where(valid[..., None], self.value, 0.0), f"{name}_valid": tf.cast(valid, tf.uint8)}

    def from_outputs(self, name: str, row: Mapping[str, tf.Tensor]) -> Self:
        valid = row.get(f"{name}_valid", tf.ones_like(row[name][..., 0]))
        return self.with_value(tf.where(valid[..., None] > 0, tf.cast(row[name], tf.float32), np.nan))

    def draw(self, name: str, example: feedline.Example, panels: feedline.Panels) -> None:
        """The hue is the direction, the saturation the length, and black is unknown."""
        from matplotlib.colors import hsv_to_rgb

        x, y = np.moveaxis(np.nan_to_num(self.value.numpy()), -1, 0)
        lengths, known = np.hypot(x, y), np.isfinite(self.value.numpy()).all(-1)
        hues = np.arctan2(y, x) / (2 * np.pi) % 1
        panels.picture(name, hsv_to_rgb(np.stack([hues, lengths / max(lengths.max(), 1e-6), known], -1)))
        panels.note(f"{name}: up to {lengths.max():.1f} pixels")

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        vectors = masks.max(0, initial=0)[..., None] * np.array([3, -2], np.float32)
        if options.get("channels", cls.channels) == 2:
            return vectors
        return np.dstack([vectors * _STEPS + _ZERO, np.ones(masks.shape[1:])]).astype(np.uint16)


def _places(flow: tf.Tensor, picture: int) -> tf.Tensor:
    """int32 [H, W, 3]: each pixel's row and column, and the number of its picture."""
    rows, columns = tf.meshgrid(tf.range(tf.shape(flow)[0]), tf.range(tf.shape(flow)[1]), indexing="ij")
    return tf.ensure_shape(tf.stack([rows, columns, tf.fill(tf.shape(rows), picture)], -1), [*flow.shape[:2], 3])

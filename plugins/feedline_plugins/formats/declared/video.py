"""A clip whose frames are still inside a video file."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.formats.in_python import checked_call
from feedline_plugins.videos import VIDEO_SUFFIXES, read_frames, video_shape

_MOST_BYTES = 2**32  # of the frames that one row decodes


@dataclass(frozen=True, eq=False)
class VideoClip(feedline.Image):
    """While it has a `file`, its value only names the frames. Those that a step takes become image files."""

    suffixes = VIDEO_SUFFIXES

    _: KW_ONLY
    file: Any = None

    @classmethod
    def read(
        cls, value: tf.Tensor, axes: tuple[str, ...], record: feedline.Record, key: str, size: Any, **options: Any
    ) -> Self:
        count, height, width = tf.unstack(checked_call(_shape, [value], key, [tf.TensorSpec([3], tf.int32)])[0])
        with tf.control_dependencies(record.check_size((height, width), key)):
            identity = tf.as_string(tf.strings.to_hash_bucket_fast(value, 2**63 - 1), width=20, fill="0")
        return cls(identity + tf.as_string(tf.range(count)), axes, size=(height, width), file=value, **options)

    def from_file(self, file: tf.Tensor, record: feedline.Record, key: str) -> feedline.Image:
        return self.read(file, self.axes, record, key, None, view=self.view, channels=self.channels)

    def take(self, axis: str, indices: Any) -> Self:
        return super().take(axis, indices)._loaded()

    def decode(self, renderer: Any) -> Self:
        return super(VideoClip, self._loaded()).decode(renderer)

    def resolve(self, example: feedline.Example) -> Self:
        return super(VideoClip, self._loaded()).resolve(example)

    def merge(self, condition: tf.Tensor, otherwise: Self, example: feedline.Example) -> Self:
        if self.file is otherwise.file:
            return super().merge(condition, otherwise, example)
        return self._loaded().merge(condition, otherwise._loaded(), example)

    def describe(self) -> Self:
        return replace(super().describe(), file=None)

    def _loaded(self) -> Self:
        if self.file is None:
            return self
        count = tf.size(self.value, tf.int64)
        fits = count * 3 * tf.reduce_prod(tf.cast(tf.stack(self.size), tf.int64)) <= _MOST_BYTES
        problem = "{} frames of this video would take over 4 GiB. Take fewer with the step `sample_frames`."
        with tf.control_dependencies(feedline.check(fits, None, problem, count)):
            numbers = tf.strings.to_number(tf.strings.substr(self.value, 20, 10), tf.int32)
        (frames,) = checked_call(_frames, [self.file, numbers], None, [tf.TensorSpec(self.value.shape, tf.string)])
        return replace(self, value=frames, file=None)


def _shape(file: bytes) -> list[np.ndarray]:
    return [np.array(video_shape(file), np.int32)]


def _frames(file: bytes, numbers: np.ndarray) -> list[np.ndarray]:
    """As BMP files, which cost a copy to write and to read."""
    wanted = np.ravel(numbers).tolist()
    files = {n: cv2.imencode(".bmp", rgb[..., ::-1])[1].tobytes() for n, rgb in read_frames(file, wanted).items()}
    return [np.array([files[number] for number in wanted], object).reshape(np.shape(numbers))]

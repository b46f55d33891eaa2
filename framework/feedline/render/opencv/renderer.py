"""The renderer's calls into Python. OpenCV's heavy work releases the GIL."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
import tensorflow as tf

from feedline.base.tensors import dimension, in_python
from feedline.config.settings import Pixels
from feedline.geometry.region import row_spans, upright_box
from feedline.render.decode.cache import Cache
from feedline.render.decode.reader import Reader
from feedline.render.decode.values import decode_png, decode_tiff, is_tiff
from feedline.render.job import Job, Node, Sheet
from feedline.render.opencv import masks
from feedline.render.opencv.batch import painted
from feedline.render.renderer import MOST_CHANNELS, Renderer
from feedline.render.warp import Warp, pixels_in


class OpenCvRenderer(Renderer):
    """`latest` is how many decoded images to hold for rows that share one."""

    defers: ClassVar[bool] = True

    def __init__(self, options: Pixels, windows: bool = True, latest: int = 0) -> None:
        super().__init__(options, windows)
        self._cache = Cache.of(options, latest)

    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        reader = self._reader(channels)

        def run(source: Any, key: Any) -> np.ndarray:
            pixels = reader.whole(source, key)
            return pixels.copy() if reader.cache else pixels  # TensorFlow may write into what it is given

        return _call(run, [encoded, tf.fingerprint(encoded[None]) if self._cache else 0], [None, None, channels])

    def paint(self, job: Job) -> tf.Tensor:
        root = (sheet := Sheet()).add(job)
        values = [[tf.expand_dims(each, 0) for each in own] for own in sheet.values]
        return self.paint_batch(sheet.nodes, values, [root])[0][0]

    def paint_frames(self, job: Job) -> tf.Tensor:
        root = (sheet := Sheet()).add(job)
        frames = sheet.values[0][0]
        values = [
            [each if each is frames else tf.repeat(tf.expand_dims(each, 0), dimension(frames, 0), 0) for each in own]
            for own in sheet.values
        ]
        return self.paint_batch(sheet.nodes, values, [root])[0]

    def paint_batch(
        self,
        nodes: Sequence[Node],
        values: Sequence[Sequence[tf.Tensor]],
        roots: Sequence[int],
        threads: int = 1,
        most: int | None = None,
    ) -> list[tf.Tensor]:
        return painted(nodes, values, roots, self._reader, self.fill, threads, most)

    def values(self, file: tf.Tensor, dtype: tf.DType, channels: int) -> tf.Tensor:
        def tiff() -> tf.Tensor:
            decode = functools.partial(decode_tiff, dtype=dtype.as_numpy_dtype, channels=channels)
            return _call(decode, [file], [None, None, channels], dtype)

        return tf.cond(is_tiff(file), tiff, lambda: decode_png(file, dtype, channels))

    def bilinear(self, planes: tf.Tensor, points: tf.Tensor, no_data: float | None) -> tf.Tensor:
        channels = planes.shape[-1]
        if planes.dtype != tf.uint8 or no_data is not None or not channels or channels > MOST_CHANNELS:
            return super().bilinear(planes, points, no_data)

        def run(planes: np.ndarray, points: np.ndarray) -> np.ndarray:
            sampled = cv2.remap(planes, points - 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            return sampled.reshape(*points.shape[:2], channels)

        return _call(run, [planes, points], [*points.shape[:2], channels])

    def masks(self, sources: tf.Tensor, warp: Warp, binary: bool = True, fill: int = 0) -> tf.Tensor:
        if warp.upright:
            region = tf.cast(tf.reshape(pixels_in(tf.reshape(upright_box(warp.edges), [2, 2])), [4]), tf.int32)
        else:
            region = row_spans(warp.edges, warp.size)
        inputs = [sources, warp.to_source.matrix, region, tf.stack(warp.size)]
        return _call(functools.partial(masks.warped_masks, binary, fill), inputs, [sources.shape[0], *warp.shape()])

    def masks_at(self, files: tf.Tensor, places: tf.Tensor, binary: bool) -> tf.Tensor:
        return _call(functools.partial(masks.masks_at, binary), [files, places], list(places.shape))

    def _reader(self, channels: int) -> Reader:
        background = self.background(channels)
        return Reader(channels, None if background is None else tuple(background.tolist()), self._cache, self.windows)


def use_one_thread() -> None:
    """For a pipeline that renders with OpenCV, whose rows already run in parallel. It holds for the whole process."""
    cv2.setNumThreads(1)


def _call(
    function: Callable[..., np.ndarray], inputs: list[Any], shape: list[int | None], dtype: tf.DType = tf.uint8
) -> tf.Tensor:
    if tf.executing_eagerly():  # a direct call lets errors through as they are
        return tf.convert_to_tensor(function(*(tf.convert_to_tensor(value).numpy() for value in inputs)))
    return in_python(function, inputs, dtype, shape)

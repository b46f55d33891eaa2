"""The fastest renderer: OpenCV, called from the graph. Its heavy calls release the GIL."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from feedline.config.settings import Pixels
from feedline.render.color import Color, may_go_first
from feedline.render.decode.cache import Cache
from feedline.render.decode.png import pixels_at
from feedline.render.decode.reader import Reader, decode_mask
from feedline.render.decode.values import decode_png, decode_tiff, is_tiff
from feedline.render.opencv import paint
from feedline.render.opencv.buffers import new_buffer
from feedline.render.opencv.jobs import RenderPlan
from feedline.render.opencv.painter import Painter, region_of
from feedline.render.renderer import MOST_CHANNELS, Rendered, Renderer, Warp
from feedline.render.sampling import NEAREST_BIAS
from feedline.tensors import in_python


class OpenCvRenderer(Renderer):
    """`latest` is how many decoded images to hold for rows that share one, and `threads` how many render at once."""

    def __init__(self, options: Pixels, windows: bool = True, latest: int = 0, threads: int = 1) -> None:
        super().__init__(options, windows)
        self._cache, self._threads = Cache.of(options, latest), threads

    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        reader = self._reader(channels)

        def run(source: Any, key: Any) -> np.ndarray:
            pixels = reader.whole(source, key)
            return pixels.copy() if reader.cache else pixels  # TensorFlow may write into what it is given

        return _call(run, [encoded, self._key(encoded)], [None, None, channels])

    def image(self, source: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]) -> Rendered:
        fill, kinds = tuple(self.fill(channels).tolist()), tuple(map(type, colors))
        painter = Painter(self._reader(channels), warp.to_source.form, warp.upright, warp.filter, fill, kinds)
        inputs = [self._key(source), warp.to_source.matrix, warp.edges]
        if colors:
            early = may_go_first(colors)
            inputs += [False if early is None else early, *(color.value for color in colors)]
        pixels = _call(
            lambda size, *values: painter(new_buffer(*size.tolist(), channels), *values),
            [size := tf.stack(warp.size), source, *painter.prepare(warp.size, *inputs)],
            [*warp.shape(), channels],
        )
        if tf.executing_eagerly():
            return pixels, None
        return pixels, RenderPlan(pixels, size, source, tuple(map(tf.convert_to_tensor, inputs)), painter)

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
        def run(sources: Any, matrix: Any, region: Any, size: Any) -> np.ndarray:
            rows = paint.moved(matrix.tolist(), -NEAREST_BIAS, -NEAREST_BIAS, 1, 1)
            canvases, areas = new_buffer(len(sources), *size.tolist(), 1), paint.bands(region)
            for canvas, source in zip(canvases, sources, strict=True):
                mask = decode_mask(source) if isinstance(source, bytes) else source[..., None]
                for left, top, right, bottom in areas:
                    if left < right:
                        paint.sample(area := canvas[top:bottom, left:right], mask, rows, left, top, cv2.INTER_NEAREST)
                        if binary and isinstance(source, bytes):
                            cv2.threshold(area, 1, 1, cv2.THRESH_TRUNC, area)
                paint.fill(canvas, region, areas, (fill,))
            return canvases[..., 0]

        inputs = [sources, warp.to_source.matrix, region_of(warp), tf.stack(warp.size)]
        return _call(run, inputs, [sources.shape[0], *warp.shape()])

    def masks_at(self, files: tf.Tensor, places: tf.Tensor, binary: bool) -> tf.Tensor:
        def run(files: Any, places: np.ndarray) -> np.ndarray:
            values = np.empty(places.shape, np.uint8)
            for row, file, own in zip(values, files, places, strict=True):
                row[:] = decode_mask(file).take(own) if (found := pixels_at(file, own)) is None else found
            return np.minimum(values, 1) if binary else values

        return _call(run, [files, places], list(places.shape))

    def _key(self, source: tf.Tensor) -> Any:
        return tf.fingerprint(source[None]) if self._cache and source.dtype == tf.string else 0

    def _reader(self, channels: int) -> Reader:
        background = self.background(channels)
        return Reader(
            channels,
            None if background is None else tuple(background.tolist()),
            self._cache,
            self.windows,
            self._threads,
        )


def use_one_thread() -> None:
    """For a pipeline that renders with OpenCV, whose rows already run in parallel. It holds for the whole process."""
    cv2.setNumThreads(1)


def _call(
    function: Callable[..., np.ndarray], inputs: list[Any], shape: list[int | None], dtype: tf.DType = tf.uint8
) -> tf.Tensor:
    if tf.executing_eagerly():  # a direct call lets errors through as they are
        return tf.convert_to_tensor(function(*(tf.convert_to_tensor(value).numpy() for value in inputs)))
    return in_python(function, inputs, dtype, shape)

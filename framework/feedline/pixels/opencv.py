"""The fastest renderer: OpenCV, called from the graph. Its heavy calls release the GIL."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.config.settings import Pixels
from feedline.errors import RecordError
from feedline.geometry.region import row_spans, upright_box
from feedline.pixels.buffers import new_buffer
from feedline.pixels.cache import DECODED
from feedline.pixels.color import Color, Linear, Lookup, may_go_first
from feedline.pixels.deferred import RenderPlan
from feedline.pixels.paint import Recolor, average, bands, paint
from feedline.pixels.renderer import MOST_CHANNELS, Rendered, Renderer, Warp
from feedline.pixels.sampling import NEAREST_BIAS
from feedline.pixels.values import decode_png, decode_tiff, is_tiff
from feedline.tensors import in_python


class OpenCvRenderer(Renderer):
    """`latest` is how many decoded images to hold for rows that share one."""

    def __init__(self, options: Pixels, latest: int = 0) -> None:
        super().__init__(options)
        self._latest = latest
        self._caches = bool(latest or options.cache_gb)

    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        def run(source: Any, key: Any) -> np.ndarray:
            pixels = self._pixels(source, key, channels)
            return pixels.copy() if self._caches else pixels  # TensorFlow may write into what it is given

        return _call(run, [encoded, self._key(encoded)], [None, None, channels])

    def image(self, source: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]) -> Rendered:
        fill, kinds = tuple(self.fill(channels).tolist()), [type(color) for color in colors]

        def painter(canvas: Any, source: Any, key: Any, matrix: Any, blocks: Any, region: Any, *values: Any) -> Any:
            pixels, (across, down) = self._pixels(source, key, channels), blocks.tolist()
            if across > 1 or down > 1:
                pixels, matrix = average(pixels, across, down), matrix / np.array([[across], [down], [1]])
            steps = []
            if values:
                early, *tables = values
                steps = [_RECOLOR[kind](table) for kind, table in zip(kinds, tables, strict=True)]
                shown = sum((right - left) * (bottom - top) for left, top, right, bottom in bands(region))
                if early and steps[0] and pixels.size < channels * shown:
                    pixels, steps = cv2.transform(pixels, tables[0]), steps[1:]
            paint(canvas, pixels, matrix, region, fill, cv2.INTER_LINEAR, [step for step in steps if step])
            return canvas

        def prepare(source: Any, key: Any, matrix: Any, edges: Any, *values: Any) -> list[Any]:
            planned = replace(warp, to_source=replace(warp.to_source, matrix=matrix), edges=edges)
            return [source, key, matrix, planned.blocks, _region(planned), *values]

        inputs = [source, self._key(source), warp.to_source.matrix, warp.edges]
        if colors:
            early = may_go_first(colors)
            inputs += [False if early is None else early, *(color.value for color in colors)]
        pixels = _call(
            lambda size, *values: painter(new_buffer(*size.tolist(), channels), *values),
            [tf.stack(warp.size), *prepare(*inputs)],
            [*warp.shape(), channels],
        )
        if tf.executing_eagerly():
            return pixels, None
        return pixels, RenderPlan(pixels, tuple(map(tf.convert_to_tensor, inputs)), prepare, painter)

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
            matrix = np.array([[1, 0, NEAREST_BIAS], [0, 1, NEAREST_BIAS], [0, 0, 1]]) @ matrix
            canvases = new_buffer(len(sources), *size.tolist(), 1)
            for canvas, source in zip(canvases, sources, strict=True):
                mask = _decode_mask(source, binary) if isinstance(source, bytes) else source[..., None]
                paint(canvas, mask, matrix, region, (fill,), cv2.INTER_NEAREST)
            return canvases[..., 0]

        inputs = [sources, warp.to_source.matrix, _region(warp), tf.stack(warp.size)]
        return _call(run, inputs, [sources.shape[0], *warp.shape()])

    def _key(self, source: tf.Tensor) -> Any:
        return tf.fingerprint(source[None]) if self._caches and source.dtype == tf.string else 0

    def _pixels(self, source: Any, key: np.ndarray, channels: int) -> np.ndarray:
        if not isinstance(source, bytes):
            return source
        if not self._caches:
            return self._decoded(source, channels)
        budget = self.options.cache_gb * 2**30
        entry = key.tobytes(), channels, self.options.background
        return DECODED.get(entry, lambda: self._decoded(source, channels), budget, self._latest)

    def _decoded(self, file: bytes, channels: int) -> np.ndarray:
        pixels = _decode(file, channels)
        if (background := self.background(channels)) is None or not file.startswith((b"\x89PNG", b"RIFF")):
            return pixels
        alpha = np.asarray(PIL.Image.open(io.BytesIO(file), formats=["PNG", "WEBP"]).convert("RGBA"))[..., 3:] / 255
        return (background + (pixels - background) * alpha + 0.5).astype(np.uint8)


def use_one_thread() -> None:
    """For a pipeline that renders with OpenCV, whose rows already run in parallel. It holds for the whole process."""
    cv2.setNumThreads(1)


def _region(warp: Warp) -> tf.Tensor:
    return upright_box(warp.edges) if warp.upright else row_spans(warp.edges, warp.size)


def _call(
    function: Callable[..., np.ndarray], inputs: list[Any], shape: list[int | None], dtype: tf.DType = tf.uint8
) -> tf.Tensor:
    if tf.executing_eagerly():  # a direct call lets errors through as they are
        return tf.convert_to_tensor(function(*(tf.convert_to_tensor(value).numpy() for value in inputs)))
    return in_python(function, inputs, dtype, shape)


def _decode(encoded: bytes, channels: int) -> np.ndarray:
    mode = cv2.IMREAD_COLOR_RGB if channels == 3 else cv2.IMREAD_GRAYSCALE
    data = np.frombuffer(encoded, np.uint8)
    pixels = cv2.imdecode(data, mode | cv2.IMREAD_IGNORE_ORIENTATION) if encoded else None
    if pixels is None:
        raise RecordError(f"its {len(encoded)} bytes cannot be decoded: the image is cut off or damaged.")
    return pixels.reshape(*pixels.shape[:2], channels)


def _decode_mask(png: bytes, binary: bool) -> np.ndarray:
    if png[25:26] == b"\x03":  # a palette, whose indices OpenCV cannot return
        try:
            mask = np.asarray(PIL.Image.open(io.BytesIO(png), formats=["PNG"]))[..., None]
        except (OSError, SyntaxError, ValueError) as error:
            raise RecordError(f"a mask cannot be decoded: {error}.") from None
    else:
        mask = _decode(png, 1)
    return np.minimum(mask, 1) if binary else mask


def _linear(matrix: np.ndarray) -> Recolor | None:
    return None if np.array_equal(matrix, Linear.neutral) else lambda area: cv2.transform(area, matrix, area)


def _lookup(table: np.ndarray) -> Recolor | None:
    if np.array_equal(table, Lookup.neutral):
        return None
    entries = table[0] if (table == table[0]).all() else np.ascontiguousarray(table.T[None])
    return lambda area: cv2.LUT(area, entries, area)


_RECOLOR = {Linear: _linear, Lookup: _lookup}

"""The fastest renderer: OpenCV, called from the graph. Its heavy calls release the GIL."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.config.settings import Pixels
from feedline.errors import RecordError
from feedline.pixels.cache import DECODED
from feedline.pixels.color import Color, Linear, Lookup, may_go_first
from feedline.pixels.renderer import NEAREST_BIAS, Renderer, Warp

_BAND = 32  # rows warped at a time where the picture's outline is slanted


class OpenCvRenderer(Renderer):
    """`latest` is how many decoded images to hold for rows that share one."""

    def __init__(self, options: Pixels, latest: int = 0) -> None:
        super().__init__(options)
        self._latest = latest
        self._caches = bool(latest or options.cache_gb)
        cv2.setNumThreads(1)  # rows already run in parallel

    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        def run(source: Any, key: Any) -> np.ndarray:
            pixels = self._pixels(source, key, channels)
            return pixels.copy() if self._caches else pixels  # TensorFlow may write into what it is given

        return _call(run, [encoded, self._key(encoded)], [None, None, channels])

    def image(self, source: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]) -> tf.Tensor:
        fill, kinds = self.fill(channels), [type(color) for color in colors]

        def run(
            source: Any, key: Any, matrix: Any, blocks: Any, spans: Any, width: Any, early: Any, *values: Any
        ) -> Any:
            pixels, matrix = _average(self._pixels(source, key, channels), matrix, *blocks.tolist())
            steps = [_RECOLOR[kind](value) for kind, value in zip(kinds, values, strict=True)]
            if early and pixels.size < channels * np.maximum(spans[1] - spans[0], 0).sum() and steps[0]:
                pixels, steps = cv2.transform(pixels, values[0]), steps[1:]
            canvas = _canvas((spans.shape[1], int(width), channels))
            _paint(canvas, pixels, matrix, spans, fill, cv2.INTER_LINEAR, [step for step in steps if step])
            return canvas

        inputs = [source, self._key(source), warp.to_source.matrix, warp.blocks, warp.spans, warp.size[1]]
        early = may_go_first(colors)
        inputs.append(False if early is None else early)
        return _call(run, [*inputs, *(color.value for color in colors)], [*warp.shape(), channels])

    def masks(self, sources: tf.Tensor, warp: Warp, binary: bool = True) -> tf.Tensor:
        def run(sources: Any, matrix: Any, spans: Any, width: Any) -> np.ndarray:
            matrix = np.array([[1, 0, NEAREST_BIAS], [0, 1, NEAREST_BIAS], [0, 0, 1]]) @ matrix
            canvases = _canvas((len(sources), spans.shape[1], int(width), 1))
            for canvas, source in zip(canvases, sources, strict=True):
                mask = _decode_mask(source, binary) if isinstance(source, bytes) else source[..., None]
                _paint(canvas, mask, matrix, spans, self.fill(1), cv2.INTER_NEAREST, [])
            return canvases[..., 0]

        inputs = [sources, warp.to_source.matrix, warp.spans, warp.size[1]]
        return _call(run, inputs, [sources.shape[0], *warp.shape()])

    def _key(self, source: tf.Tensor) -> Any:
        return tf.fingerprint(source[None]) if self._caches and source.dtype == tf.string else 0

    def _pixels(self, source: Any, key: np.ndarray, channels: int) -> np.ndarray:
        if not isinstance(source, bytes):
            return source
        if not self._caches:
            return _decode(source, channels)
        budget = self.options.cache_gb * 2**30
        return DECODED.get((key.tobytes(), channels), lambda: _decode(source, channels), budget, self._latest)


def _call(function: Callable[..., np.ndarray], inputs: list[Any], shape: list[int | None]) -> tf.Tensor:
    if tf.executing_eagerly():  # a direct call lets errors through as they are
        return tf.convert_to_tensor(function(*(tf.convert_to_tensor(value).numpy() for value in inputs)))
    result = tf.numpy_function(function, inputs, tf.uint8, stateful=False)
    result.set_shape(shape)
    return result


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


def _canvas(shape: tuple[int, ...]) -> np.ndarray:
    """Aligned to 64 bytes, so that TensorFlow takes the buffer over instead of copying it."""
    size = int(np.prod(shape))
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].reshape(shape)


def _average(pixels: np.ndarray, matrix: np.ndarray, across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    if across == down == 1:
        return pixels, matrix
    height, width, channels = pixels.shape
    if height % down or width % across:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % down, 0, -width % across, cv2.BORDER_REPLICATE)
    rows, columns = pixels.shape[0] // down, pixels.shape[1] // across
    small = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    return small.reshape(rows, columns, channels), matrix / np.array([[across], [down], [1]])


Recolor = Callable[[np.ndarray], object]


def _linear(matrix: np.ndarray) -> Recolor | None:
    return None if np.array_equal(matrix, Linear.neutral) else lambda area: cv2.transform(area, matrix, area)


def _lookup(table: np.ndarray) -> Recolor | None:
    if np.array_equal(table, Lookup.neutral):
        return None
    entries = table[0] if (table == table[0]).all() else np.ascontiguousarray(table.T[None])
    return lambda area: cv2.LUT(area, entries, area)


_RECOLOR = {Linear: _linear, Lookup: _lookup}


def _paint(
    canvas: np.ndarray,
    pixels: np.ndarray,
    to_source: np.ndarray,
    spans: np.ndarray,
    fill: np.ndarray,
    interpolation: int,
    recolor: list[Recolor],
) -> None:
    """Fill the canvas, sampling only near the spans: OpenCV is several times slower past a source's border."""
    height, width, channels = canvas.shape
    background = np.tile(fill, width).reshape(width, channels)
    first, end = spans
    rows = np.flatnonzero(end > first)
    if not len(rows):
        canvas[:] = background
        return
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    canvas[:top] = canvas[bottom:] = background
    upright = (spans[:, top:bottom] == spans[:, top : top + 1]).all()
    tops = range(top, bottom, height if upright else _BAND)
    lefts = np.minimum.reduceat(first[:bottom], tops).tolist()
    rights = np.maximum.reduceat(end[:bottom], tops).tolist()
    to_index = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ to_source
    affine = to_index[2].tolist() == [0, 0, 1]
    flags = interpolation | cv2.WARP_INVERSE_MAP
    for y, left, right in zip(tops, lefts, rights, strict=True):
        band = canvas[y : min(y + tops.step, bottom)]
        band[:, :left], band[:, right:] = background[:left], background[right:]
        if right <= left:
            continue
        area, size = band[:, left:right], (right - left, len(band))
        matrix = to_index @ np.array([[1, 0, left + 0.5], [0, 1, y + 0.5], [0, 0, 1]])
        if affine:
            cv2.warpAffine(pixels, matrix[:2], size, area, flags, cv2.BORDER_REPLICATE)
        else:
            cv2.warpPerspective(pixels, matrix, size, area, flags, cv2.BORDER_REPLICATE)
        for step in recolor:
            step(area)
    if not upright:
        steps = np.lib.stride_tricks.sliding_window_view(np.repeat(np.array([1, 0], np.uint8), width), width)
        outside = steps[width - first[top:bottom]] | (steps[width - end[top:bottom]] ^ 1)
        plain = np.ascontiguousarray(np.broadcast_to(background, (bottom - top, width, channels)))
        cv2.copyTo(plain, outside, canvas[top:bottom])

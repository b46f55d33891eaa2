"""For the `opencv` renderer: the pixels that a warp reads, from an image file or from a cache."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.errors import RecordError
from feedline.render.decode import jpeg
from feedline.render.decode.cache import Cache
from feedline.render.opencv.paint import Rectangle, average

_OVERHEAD = 80_000  # of decoding a window, in the pixels that could be decoded in that time
_EASY_THREADS = 4  # That overhead holds the GIL, so with more threads than these it weighs more.
_UNPACKING = 0.6  # the share of the work that is needed for all rows down to the window's last


@dataclass(frozen=True)
class Reader:
    """`key` is a file's fingerprint, if there is a cache. The pixels are the same with and without one."""

    channels: int
    background: tuple[float, ...] | None = None
    cache: Cache | None = None
    windows: bool = True
    threads: int = 1

    def whole(self, file: bytes, key: Any, ratio: int = 1, across: int = 1, down: int = 1) -> np.ndarray:
        """The picture as the decoder shrinks it by `ratio`, and then averaged over blocks."""

        def made() -> np.ndarray:
            return average(self._decoded(file, ratio), across, down)

        if self.cache is None:
            return made()
        return self.cache.get((key.tobytes(), len(file), self.channels, self.background, ratio, across, down), made)

    def part(
        self, source: Any, key: Any, wanted: Rectangle, across: int, down: int
    ) -> tuple[np.ndarray, int, int, int]:
        """The means of the blocks that cover `wanted`; their left and top; and how many blocks the whole source has."""
        header = jpeg.plain_header(source) if isinstance(source, bytes) else None
        if header is None:
            source = self.whole(source, key) if isinstance(source, bytes) else source
        height, width, croppable = header or (*source.shape[:2], False)
        large = header is not None and height * width > jpeg.LARGE
        ratio = math.gcd(across, down, jpeg.RATIOS[-1]) if large else 1
        left, right = _span(wanted[0], wanted[2], across, width)
        top, bottom = _span(wanted[1], wanted[3], down, height)
        window, rest = (left, top, right, bottom), (across // ratio, down // ratio)
        if large and self.cache and not self.cache.latest:  # the means take far less room than the photo
            pixels = _cut(self.whole(source, key, ratio, *rest), _shrunk(window, across, down))
        elif croppable and self._pays((height - bottom) * width, height * width - (right - left) * (bottom - top)):
            sides = -(-height // ratio), -(-width // ratio)
            pixels = average(self._window(source, _shrunk(window, ratio, ratio), *sides, ratio), *rest)
        else:
            whole = self.whole(source, key, ratio) if header else source
            pixels = average(_cut(whole, _shrunk(window, ratio, ratio)), *rest)
        return pixels, left, top, -(-height // down) * -(-width // across)

    def _pays(self, below: int, outside: int) -> bool:
        """Whether to decode a window, which has so many pixels below it and outside it."""
        saved = _UNPACKING * below + (1 - _UNPACKING) * outside
        return saved > _OVERHEAD * max(self.threads / _EASY_THREADS, 1) and self.windows and self.cache is None

    def _window(self, file: bytes, window: Rectangle, height: int, width: int, ratio: int) -> np.ndarray:
        left, top, right, bottom = window
        x, y = max(left - jpeg.MARGIN, 0), max(top - jpeg.MARGIN, 0)
        crop = y, x, min(bottom + jpeg.MARGIN, height) - y, min(right + jpeg.MARGIN, width) - x
        try:
            with tf.__internal__.eager_context.eager_mode():  # OpenCV decodes no windows
                inputs = {"contents": tf.constant(file), "crop_window": tf.constant(crop)}  # the op converts slowly
                pixels = tf.raw_ops.DecodeAndCropJpeg(
                    **inputs, channels=self.channels, ratio=ratio, dct_method="INTEGER_ACCURATE"
                )
        except tf.errors.OpError:  # the whole decode has the last word
            return _cut(self._decoded(file, ratio), window)
        return np.asarray(memoryview(pixels))[top - y : bottom - y, left - x : right - x]

    def _decoded(self, file: bytes, ratio: int) -> np.ndarray:
        pixels = decode(file, self.channels, ratio)
        if self.background is None or not file.startswith((b"\x89PNG", b"RIFF")):
            return pixels
        background = np.array(self.background, np.float32)
        alpha = np.asarray(PIL.Image.open(io.BytesIO(file), formats=["PNG", "WEBP"]).convert("RGBA"))[..., 3:] / 255
        return (background + (pixels - background) * alpha + 0.5).astype(np.uint8)


def decode(file: bytes, channels: int, ratio: int = 1) -> np.ndarray:
    mode = (cv2.IMREAD_COLOR_RGB if channels == 3 else cv2.IMREAD_GRAYSCALE) | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(file, np.uint8), mode | _REDUCED[ratio]) if file else None
    if pixels is None:
        raise RecordError(f"its {len(file)} bytes cannot be decoded: the image is cut off or damaged.")
    return pixels.reshape(*pixels.shape[:2], channels)


def decode_mask(png: bytes) -> np.ndarray:
    """[H, W, 1]: grey levels, or the indices of a palette."""
    if png[25:26] != b"\x03":
        return decode(png, 1)
    try:  # OpenCV cannot return a palette's indices
        return np.asarray(PIL.Image.open(io.BytesIO(png), formats=["PNG"]))[..., None]
    except (OSError, SyntaxError, ValueError) as error:
        raise RecordError(f"a mask cannot be decoded: {error}.") from None


def _span(low: int, high: int, block: int, length: int) -> tuple[int, int]:
    """The whole blocks from `low` to `high`, and at least one, within a side."""
    first = min(max(low, 0), length - 1) // block * block
    return first, min(max(-(-high // block) * block, first + block), length)


def _shrunk(window: Rectangle, across: int, down: int) -> Rectangle:
    left, top, right, bottom = window
    return left // across, top // down, -(-right // across), -(-bottom // down)


def _cut(pixels: np.ndarray, window: Rectangle) -> np.ndarray:
    left, top, right, bottom = window
    return pixels[top:bottom, left:right]


_REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # the flags for grey are the scale alone
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}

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

from feedline.base.internals import eager_mode
from feedline.errors import RecordError
from feedline.render.decode import jpeg
from feedline.render.decode.cache import Cache
from feedline.render.decode.stock import ONLY_IN_ALPHA

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom
_OVERHEAD = 80_000  # of decoding a window from Python, in the pixels that could be decoded in that time
_UNPACKING = 0.6  # the share of the work that is needed for all rows down to the window's last


@dataclass(frozen=True)
class Reader:
    """`key` is a file's fingerprint, if there is a cache. The pixels are the same with and without one."""

    channels: int
    background: tuple[float, ...] | None = None
    cache: Cache | None = None
    windows: bool = True

    def whole(self, file: bytes, key: Any, ratio: int = 1, across: int = 1, down: int = 1) -> np.ndarray:
        """The picture as the decoder shrinks it by `ratio`, and then averaged over blocks."""

        def made() -> np.ndarray:
            return average(self._decoded(file, ratio), across, down)

        if self.cache is None:
            return made()
        return self.cache.get((key.tobytes(), len(file), self.channels, self.background, ratio, across, down), made)

    def part(self, file: bytes, key: Any, window: Rectangle, across: int, down: int) -> np.ndarray:
        """The means of the blocks in a window, which starts at the corner of one."""
        if (header := jpeg.plain_header(file)) is None:
            return average(_cut(self.whole(file, key), window), across, down)
        (height, width, croppable), (left, top, right, bottom) = header, window
        large = height * width > jpeg.LARGE
        ratio = math.gcd(across, down, jpeg.RATIOS[-1]) if large else 1
        rest = across // ratio, down // ratio
        if large and self.cache and not self.cache.latest:  # the means take far less room than the photo
            return _cut(self.whole(file, key, ratio, *rest), _shrunk(window, across, down))
        below, outside = (height - bottom) * width, height * width - (right - left) * (bottom - top)
        pays = _UNPACKING * below + (1 - _UNPACKING) * outside > _OVERHEAD
        if croppable and pays and self.windows and self.cache is None:
            sides = -(-height // ratio), -(-width // ratio)
            return average(self._window(file, _shrunk(window, ratio, ratio), *sides, ratio), *rest)
        return average(_cut(self.whole(file, key, ratio), _shrunk(window, ratio, ratio)), *rest)

    def _window(self, file: bytes, window: Rectangle, height: int, width: int, ratio: int) -> np.ndarray:
        left, top, right, bottom = window
        x, y = max(left - jpeg.MARGIN, 0) // jpeg.BLOCK * jpeg.BLOCK, max(top - jpeg.MARGIN, 0)
        crop = y, x, min(bottom + jpeg.MARGIN, height) - y, min(right + jpeg.MARGIN, width) - x
        try:
            with eager_mode():  # OpenCV decodes no windows
                inputs = {"contents": tf.constant(file), "crop_window": tf.constant(crop)}  # the op converts slowly
                pixels = tf.raw_ops.DecodeAndCropJpeg(
                    **inputs, channels=self.channels, ratio=ratio, dct_method="INTEGER_ACCURATE"
                )
        except tf.errors.OpError:  # the whole decode has the last word
            return _cut(self._decoded(file, ratio), window)
        return np.asarray(memoryview(pixels))[top - y : bottom - y, left - x : right - x]

    def _decoded(self, file: bytes, ratio: int) -> np.ndarray:
        pixels = decode(file, self.channels, ratio)
        if not file.startswith((b"\x89PNG", b"RIFF")) or (self.background is None and not _is_flat(pixels)):
            return pixels
        alpha = np.asarray(PIL.Image.open(io.BytesIO(file), formats=["PNG", "WEBP"]).convert("RGBA"))[..., 3:] / 255
        if self.background is None:
            if not _is_flat(alpha):
                raise RecordError(ONLY_IN_ALPHA)
            return pixels
        background = np.array(self.background, np.float32)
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


def average(pixels: np.ndarray, across: int, down: int) -> np.ndarray:
    """The mean of each block; the border is repeated to fill the last ones."""
    if across == down == 1:
        return pixels
    height, width, channels = pixels.shape
    if height % down or width % across:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % down, 0, -width % across, cv2.BORDER_REPLICATE)
    rows, columns = pixels.shape[0] // down, pixels.shape[1] // across
    if (across, down) == (1, 2):  # for pairs, these give the same means in a quarter of the time or less
        means = cv2.addWeighted(pixels[::2], 0.5, pixels[1::2], 0.5, 0)
    elif (across, down) == (2, 1):
        pairs = np.empty(pixels.shape, np.uint8)
        cv2.addWeighted(pixels[:, :-1], 0.5, pixels[:, 1:], 0.5, 0, pairs[:, :-1])
        means = cv2.resize(pairs, (columns, rows), interpolation=cv2.INTER_NEAREST)
    else:
        means = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    return means.reshape(rows, columns, channels)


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


def _is_flat(pixels: np.ndarray) -> bool:
    """A few pixels settle it for most pictures."""
    return all((each == pixels[0, 0]).all() for each in (pixels[::16, ::16], pixels))

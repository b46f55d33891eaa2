"""One warp with OpenCV, on NumPy arrays. All between its calls holds the GIL, so that is kept to plain arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import PIL.Image

from feedline.geometry.view import SLACK
from feedline.render.renderer import LEVEL

Recolor = Callable[[np.ndarray], object]
Rectangle = tuple[int, int, int, int]  # left, top, right, bottom
Matrix = Sequence[Sequence[float]]  # 3×3, from a canvas to its source
_BAND_ROWS = 64
_EVERYTHING = 0, 0, 2**31, 2**31


def average(pixels: np.ndarray, across: int, down: int) -> np.ndarray:
    """The mean of each block; the border is repeated to fill the last ones."""
    if across == down == 1:
        return pixels
    height, width, channels = pixels.shape
    if height % down or width % across:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % down, 0, -width % across, cv2.BORDER_REPLICATE)
    rows, columns = pixels.shape[0] // down, pixels.shape[1] // across
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA).reshape(rows, columns, channels)


def bands(region: np.ndarray) -> list[Rectangle]:
    """Rectangles that cover a region, top to bottom: a box, or the row spans of a slanted outline.

    OpenCV is several times slower past a source's border, so only these are sampled.
    """
    if region.ndim == 1:
        left, top, right, bottom = region.tolist()
        box = int(left + 0.5 - SLACK), int(top + 0.5 - SLACK), int(right + 0.5 + SLACK), int(bottom + 0.5 + SLACK)
        return [box] if box[0] < box[2] and box[1] < box[3] else []
    first, end = region
    rows = np.flatnonzero(end > first)
    if not len(rows):
        return []
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    upright = (region[:, top:bottom] == region[:, top : top + 1]).all()
    tops = list(range(top, bottom, bottom if upright else _BAND_ROWS))
    lefts = np.minimum.reduceat(first[:bottom], tops).tolist()
    rights = np.maximum.reduceat(end[:bottom], tops).tolist()
    return list(zip(lefts, tops, rights, [*tops[1:], bottom], strict=True))


def read_by(to_source: Matrix, areas: Sequence[Rectangle], reach: float) -> Rectangle:
    """The source pixels within `reach` of the samples in the areas. It may overshoot the source."""
    if not areas:
        return 0, 0, 1, 1
    (a, b, c), (d, e, f), (g, h, i) = to_source
    if g or h:
        return _EVERYTHING
    lefts, tops, rights, bottoms = zip(*areas, strict=True)
    left, top, right, bottom = min(lefts), tops[0], max(rights), bottoms[-1]
    x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    u, wide = (a * x + b * y + c) / i, abs(a / i) * across + abs(b / i) * down + reach
    v, high = (d * x + e * y + f) / i, abs(d / i) * across + abs(e / i) * down + reach
    if not math.isfinite(u + v + wide + high):
        return _EVERYTHING
    return int(u - wide), int(v - high), int(u + wide) + 1, int(v + high) + 1


def moved(to_source: Matrix, left: float, top: float, across: int, down: int) -> Matrix:
    """The way to a part of the source that starts at (left, top) and is averaged over blocks."""
    (a, b, c), (d, e, f), (g, h, i) = to_source
    return (
        ((a - left * g) / across, (b - left * h) / across, (c - left * i) / across),
        ((d - top * g) / down, (e - top * h) / down, (f - top * i) / down),
        (g, h, i),
    )


def is_resize(to_source: Matrix) -> bool:
    """Whether it only scales, shifts, mirrors and turns by right angles."""
    (a, b, _), (d, e, _), (g, h, _) = to_source
    straight, turned = abs(a) + abs(e), abs(b) + abs(d)
    return g == h == 0 and min(straight, turned) <= LEVEL * max(straight, turned)


def sample(area: np.ndarray, pixels: np.ndarray, to_source: Matrix, left: int, top: int, interpolation: int) -> None:
    """Paint the area of a canvas that starts at (left, top)."""
    height, width, channels = area.shape
    if pixels.dtype != area.dtype or pixels.shape[2:] != (channels,):  # OpenCV would paint a buffer of its own
        raise ValueError(f"cannot paint {pixels.dtype} {pixels.shape} onto {area.dtype} {area.shape}")
    (a, b, c), (d, e, f), (g, h, i) = to_source
    # OpenCV counts from the first pixel's centre, in the area and in the source.
    x, y, flags = left + 0.5, top + 0.5, interpolation | cv2.WARP_INVERSE_MAP
    u, v, w = a * x + b * y + c, d * x + e * y + f, g * x + h * y + i
    if g or h:
        matrix = np.array([[a - g / 2, b - h / 2, u - w / 2], [d - g / 2, e - h / 2, v - w / 2], [g, h, w]])
        cv2.warpPerspective(pixels, matrix, (width, height), area, flags, cv2.BORDER_REPLICATE)
        return
    u, v = u / w - 0.5, v / w - 0.5
    if abs(a) == e == w and b == d == u % 1 == v % 1 == 0:  # whole pixels, as in a crop or a flip
        column, row = int(u) if a > 0 else int(u) + 1 - width, int(v)
        part = pixels[row : row + height, column : column + width]
        if min(column, row) >= 0 and part.shape == area.shape:
            np.copyto(area, part) if a > 0 else cv2.flip(part, 1, area)
            return
    matrix = np.array([[a / w, b / w, u], [d / w, e / w, v]])
    cv2.warpAffine(pixels, matrix, (width, height), area, flags, cv2.BORDER_REPLICATE)


def resize(area: np.ndarray, pixels: np.ndarray, to_source: Matrix, left: int, top: int, filter: str) -> None:
    """As `sample`, by one of Pillow's filters, for a matrix that `is_resize`."""
    (a, b, c), (d, e, f), (_, _, w) = to_source
    height, width, channels = area.shape
    xs = [(a * x + b * y + c) / w for x, y in ((left, top), (left + width, top + height))]
    ys = [(d * x + e * y + f) / w for x, y in ((left, top), (left + width, top + height))]
    area = area.swapaxes(0, 1) if abs(b) > abs(a) else area
    area = area[:: 1 if ys[0] < ys[1] else -1, :: 1 if xs[0] < xs[1] else -1]
    box, limits = np.array([min(xs), min(ys), max(xs), max(ys)]), np.array(pixels.shape[1::-1] * 2)
    # Pillow's box must lie in the picture, but a canvas pixel on its border may stick out by half.
    excess = np.ceil(np.abs(box - box.clip(0, limits)) - 0.01).astype(int)
    if excess.any():
        pixels = np.pad(pixels, [excess[1::2], excess[::2], (0, 0)], "edge")
        box, limits = box + np.tile(excess[:2], 2), np.array(pixels.shape[1::-1] * 2)
    for planes in [slice(None)] if channels == 3 else range(channels):  # it would take a last channel for alpha
        picture = PIL.Image.fromarray(np.ascontiguousarray(pixels[..., planes]))
        method = PIL.Image.Resampling[filter.upper()]
        area[..., planes] = np.asarray(picture.resize(area.shape[1::-1], method, tuple(box.clip(0, limits))))


def fill(canvas: np.ndarray, region: np.ndarray, areas: Sequence[Rectangle], color: tuple[int, ...]) -> None:
    """Fill all outside the region, whose `bands` are the areas."""
    height, width, _ = canvas.shape
    if areas == [(0, 0, width, height)] and (region.ndim == 1 or region[1].min() - region[0].max() == width):
        return
    if region.ndim == 1:
        left, top, right, bottom = areas[0] if areas else (0, 0, 0, 0)
        row = _plain(1, width, color)
        if bottom - top < height:
            canvas[:top] = canvas[bottom:] = row
        if right - left < width:
            canvas[top:bottom, :left], canvas[top:bottom, right:] = row[:, :left], row[:, right:]
    else:
        before, after = _steps(width)
        cv2.copyTo(_plain(height, width, color), cv2.bitwise_or(before[region[0]], after[region[1]]), canvas)


@functools.lru_cache(8)
def _plain(height: int, width: int, fill: tuple[int, ...]) -> np.ndarray:
    return np.tile(np.array(fill, np.uint8), (height, width, 1))


@functools.lru_cache(8)
def _steps(width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each column number n: the row that is 1 before column n, and the row that is 1 from there on."""
    ramps = (np.repeat(np.array(levels, np.uint8), width) for levels in ((1, 0), (0, 1)))
    before, after = (np.lib.stride_tricks.sliding_window_view(ramp, width)[::-1] for ramp in ramps)
    return before, after

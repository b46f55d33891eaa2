"""One warp with OpenCV, on NumPy arrays. All between its calls holds the GIL, so that is kept to plain arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from feedline.geometry.view import SLACK

Recolor = Callable[[np.ndarray], object]
Band = tuple[int, int, int, int]  # left, top, right, bottom
_BAND_ROWS = 64


def average(pixels: np.ndarray, across: int, down: int) -> np.ndarray:
    """The mean of each block; the border is repeated to fill the last ones."""
    height, width, channels = pixels.shape
    if height % down or width % across:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % down, 0, -width % across, cv2.BORDER_REPLICATE)
    rows, columns = pixels.shape[0] // down, pixels.shape[1] // across
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA).reshape(rows, columns, channels)


def bands(region: np.ndarray) -> list[Band]:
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


def paint(
    canvas: np.ndarray,
    pixels: np.ndarray,
    to_source: np.ndarray,
    region: np.ndarray,
    fill: tuple[int, ...],
    interpolation: int = cv2.INTER_LINEAR,
    recolor: Sequence[Recolor] = (),
) -> None:
    """Sample and recolour the pixels inside the region, and fill the rest."""
    height, width, channels = canvas.shape
    if pixels.dtype != canvas.dtype or pixels.shape[2:] != (channels,):  # OpenCV would paint a buffer of its own
        raise ValueError(f"cannot paint {pixels.dtype} {pixels.shape} onto {canvas.dtype} {canvas.shape}")
    (a, b, c), (d, e, f), (g, h, i) = to_source.tolist()
    flags, areas = interpolation | cv2.WARP_INVERSE_MAP, bands(region)
    for left, top, right, bottom in areas:
        if left >= right:
            continue
        area, size = canvas[top:bottom, left:right], (right - left, bottom - top)
        # OpenCV counts from the first pixel's centre, in the area and in the source.
        x, y = left + 0.5, top + 0.5
        u, v, w = a * x + b * y + c, d * x + e * y + f, g * x + h * y + i
        if g == h == 0:
            matrix = np.array([[a / w, b / w, u / w - 0.5], [d / w, e / w, v / w - 0.5]])
            cv2.warpAffine(pixels, matrix, size, area, flags, cv2.BORDER_REPLICATE)
        else:
            matrix = np.array([[a - g / 2, b - h / 2, u - w / 2], [d - g / 2, e - h / 2, v - w / 2], [g, h, w]])
            cv2.warpPerspective(pixels, matrix, size, area, flags, cv2.BORDER_REPLICATE)
        for step in recolor:
            step(area)
    if areas == [(0, 0, width, height)] and (region.ndim == 1 or region[1].min() - region[0].max() == width):
        return
    if region.ndim == 1:
        left, top, right, bottom = areas[0] if areas else (0, 0, 0, 0)
        row = _plain(1, width, fill)
        canvas[:top] = canvas[bottom:] = row
        canvas[top:bottom, :left], canvas[top:bottom, right:] = row[:, :left], row[:, right:]
    else:
        before, after = _steps(width)
        cv2.copyTo(_plain(height, width, fill), cv2.bitwise_or(before[region[0]], after[region[1]]), canvas)


@functools.lru_cache(8)
def _plain(height: int, width: int, fill: tuple[int, ...]) -> np.ndarray:
    return np.tile(np.array(fill, np.uint8), (height, width, 1))


@functools.lru_cache(8)
def _steps(width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each column number n: the row that is 1 before column n, and the row that is 1 from there on."""
    ramps = (np.repeat(np.array(levels, np.uint8), width) for levels in ((1, 0), (0, 1)))
    before, after = (np.lib.stride_tricks.sliding_window_view(ramp, width)[::-1] for ramp in ramps)
    return before, after

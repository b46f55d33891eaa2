"""Single calls of OpenCV, on NumPy arrays. `spans` are the `row_spans` of a slanted region, and None for a box."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import cv2
import numpy as np
import PIL.Image

from feedline.render.decode.reader import Rectangle
from feedline.render.opencv.placing import Way

_BAND_PIXELS = 2**16  # in fewer, a further call costs more than it saves
_SIDE = 256  # plain pictures are kept in multiples of this
_SHIFT, _MIRROR, _AFFINE, _PERSPECTIVE = map(int, (Way.SHIFT, Way.MIRROR, Way.AFFINE, Way.PERSPECTIVE))
_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def areas_of(box: Rectangle, spans: np.ndarray | None) -> list[Rectangle]:
    """Rectangles within a box that cover a region, top to bottom.

    OpenCV is several times slower past a source's border, so only these are sampled.
    """
    left, top, right, bottom = box
    if spans is None or (right - left) * (bottom - top) <= _BAND_PIXELS:
        return [box] if left < right and top < bottom else []
    first, end = spans[:, top:bottom]
    rows = np.flatnonzero(end > first)
    if not len(rows):
        return []
    last = int(rows[-1]) + 1
    tops = list(range(int(rows[0]), last, -(-_BAND_PIXELS // (right - left))))
    lefts, rights = np.minimum.reduceat(first[:last], tops).tolist(), np.maximum.reduceat(end[:last], tops).tolist()
    bands = zip(lefts, tops, rights, [*tops[1:], last], strict=True)
    areas = [(max(x, left), top + y, min(end_x, right), top + end_y) for x, y, end_x, end_y in bands]
    return [area for area in areas if area[0] < area[2]]


def size_of(areas: Sequence[Rectangle]) -> int:
    return sum((right - left) * (bottom - top) for left, top, right, bottom in areas)


def widened(pixels: np.ndarray, way: int) -> np.ndarray:
    """What `sample` reads fastest. OpenCV warps four channels twice as fast as three.

    The copy also brings the pixels into the processor's cache, which the warp's scattered reads do slowly.
    """
    warps_colors = _AFFINE <= way <= _PERSPECTIVE and pixels.shape[2] == 3
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA) if warps_colors else pixels


def sample(
    area: np.ndarray, pixels: np.ndarray, way: int, matrix: np.ndarray, x: int, y: int, filter: str | None
) -> None:
    """Paint an area that starts at (x, y) of the rectangle from which `matrix` leads to the pixels."""
    height, width, channels = area.shape
    if way <= _SHIFT:
        area[:] = pixels[y : y + height, x : x + width]
        return
    if way == _MIRROR:
        end = pixels.shape[1] - x
        cv2.flip(pixels[y : y + height, end - width : end], 1, area)
        return
    if x or y:
        matrix = matrix @ ((1, 0, x), (0, 1, y), (0, 0, 1))
    if way > _PERSPECTIVE:
        _resize(area, pixels, matrix, str(filter))
        return
    warp, matrix = (cv2.warpAffine, matrix[:2]) if way == _AFFINE else (cv2.warpPerspective, matrix)
    if pixels.shape[2] == channels:
        warp(pixels, matrix, (width, height), area, _LINEAR, cv2.BORDER_REPLICATE)
    else:
        wide = warp(pixels, matrix, (width, height), None, _LINEAR, cv2.BORDER_REPLICATE)
        cv2.cvtColor(wide, cv2.COLOR_RGBA2RGB, area)


def _resize(area: np.ndarray, pixels: np.ndarray, matrix: np.ndarray, filter: str) -> None:
    """By one of Pillow's filters, for a matrix that only scales, shifts, mirrors and turns by right angles."""
    height, width, channels = area.shape
    xs, ys, _ = (matrix @ ((-0.5, width - 0.5), (-0.5, height - 0.5), (1, 1)) + 0.5).tolist()
    area = area.swapaxes(0, 1) if abs(matrix[0, 1]) > abs(matrix[0, 0]) else area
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


def recolor(area: np.ndarray, table: np.ndarray) -> None:
    """In place, by the value of a `Linear` or a `Lookup`."""
    if table.shape[1] == 4:
        cv2.transform(area, table, area)
    else:
        cv2.LUT(area, table[0] if (table == table[0]).all() else np.ascontiguousarray(table.T[None]), area)


def shown(height: int, width: int, box: Rectangle, spans: np.ndarray | None) -> np.ndarray | None:
    """uint8 [height, width], 1 in the region; or None if that is all."""
    if spans is not None:
        return (~_outside(width, spans)).view(np.uint8)
    if box == (0, 0, width, height):
        return None
    inside = np.zeros((height, width), np.uint8)
    inside[box[1] : box[3], box[0] : box[2]] = 1
    return inside


def fill(canvas: np.ndarray, areas: Sequence[Rectangle], spans: np.ndarray | None, color: tuple[int, ...]) -> None:
    """Fill all outside the region."""
    height, width, _ = canvas.shape
    if spans is not None:
        cv2.copyTo(_plain(height, width, color), _outside(width, spans).view(np.uint8), canvas)
        return
    left, top, right, bottom = areas[0] if areas else (0, 0, 0, 0)
    if top:
        canvas[:top] = _line(width, color)
    if bottom < height:
        canvas[bottom:] = _line(width, color)
    if left:
        canvas[top:bottom, :left] = _line(left, color)
    if right < width:
        canvas[top:bottom, right:] = _line(width - right, color)


@functools.lru_cache(4096)
def _line(width: int, fill: tuple[int, ...]) -> np.ndarray:
    return _tiled(1, -(-width // _SIDE) * _SIDE, fill)[0, :width]


def _outside(width: int, spans: np.ndarray) -> np.ndarray:
    columns, (first, end) = np.arange(width, dtype=(small := np.min_scalar_type(width))), spans.astype(small)[..., None]
    return (columns < first) | (columns >= end)


def _plain(height: int, width: int, fill: tuple[int, ...]) -> np.ndarray:
    """Cut from a larger one, since the parts of a collage have every size."""
    return _tiled(-(-height // _SIDE) * _SIDE, -(-width // _SIDE) * _SIDE, fill)[:height, :width]


@functools.lru_cache(16)
def _tiled(height: int, width: int, fill: tuple[int, ...]) -> np.ndarray:
    return np.tile(np.array(fill, np.uint8), (height, width, 1))

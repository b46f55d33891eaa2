"""Masks, sampled at the nearest pixel."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from feedline.render.decode.png import pixels_at
from feedline.render.decode.reader import decode_mask
from feedline.render.opencv import paint
from feedline.render.opencv.buffers import new_buffer
from feedline.render.sampling import NEAREST_BIAS

_NEAREST = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
_TO_INDEX = np.array([[1, 0, NEAREST_BIAS - 0.5], [0, 1, NEAREST_BIAS - 0.5], [0, 0, 1]])


def warped_masks(
    binary: bool, fill: int, sources: Any, to_source: np.ndarray, region: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """`region` is a rectangle of whole pixels, or row spans."""
    height, width = size.tolist()
    box, spans = (tuple(region.tolist()), None) if region.ndim == 1 else ((0, 0, width, height), region)
    canvases, areas = new_buffer(len(sources), height, width, 1), paint.areas_of(box, spans)
    tilted = to_source[2, :2].any()
    matrices = [_TO_INDEX @ to_source @ ((1, 0, x + 0.5), (0, 1, y + 0.5), (0, 0, 1)) for x, y, _, _ in areas]
    matrices = [each if tilted else each[:2] / each[2, 2] for each in matrices]
    warp = cv2.warpPerspective if tilted else cv2.warpAffine
    for canvas, source in zip(canvases, sources, strict=True):
        mask = decode_mask(source) if isinstance(source, bytes) else source
        for (left, top, right, bottom), matrix in zip(areas, matrices, strict=True):
            area = canvas[top:bottom, left:right]
            warp(mask, matrix, (right - left, bottom - top), area, _NEAREST, cv2.BORDER_REPLICATE)
            if binary and isinstance(source, bytes):
                cv2.threshold(area, 1, 1, cv2.THRESH_TRUNC, area)
        paint.fill(canvas, areas, spans, (fill,))
    return canvases[..., 0]


def masks_at(binary: bool, files: Any, places: np.ndarray) -> np.ndarray:
    values = np.empty(places.shape, np.uint8)
    for row, file, own in zip(values, files, places, strict=True):
        row[:] = decode_mask(file).take(own) if (found := pixels_at(file, own)) is None else found
    return np.minimum(values, 1) if binary else values

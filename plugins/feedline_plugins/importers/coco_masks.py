"""COCO segmentations as PNG files."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

import feedline

_REACH = 10  # image sides; pycocotools allocates memory for the whole length of an outline


def mask_png(segmentation: Any, size: tuple[int, int], place: str) -> tuple[bytes, bool]:
    """The mask as a grey PNG of 0 and 1, and whether any pixel is set."""
    try:
        mask = np.ascontiguousarray(_decode(segmentation, size))
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        problem = f"its segmentation is no list of polygons and no RLE of this image ({error})"
        raise feedline.DataError(f"{place}: {problem}. Fix it, or pass --no-masks.") from None
    return cv2.imencode(".png", mask)[1].tobytes(), bool(mask.any())


def _decode(segmentation: Any, size: tuple[int, int]) -> np.ndarray:
    try:
        from pycocotools import mask as rle
    except ImportError:
        raise feedline.DataError("masks need `pip install 'feedline[coco]'`. Or pass --no-masks.") from None
    if segmentation and isinstance(segmentation, dict):
        counts = segmentation["counts"]
        if tuple(segmentation["size"]) != size:
            raise ValueError(f"its size is {segmentation['size']}, not {list(size)}")
        if isinstance(counts, str):
            return rle.decode({"size": size, "counts": counts})
        if sum(counts) != size[0] * size[1] or min(counts) < 0:
            raise ValueError(f"its runs do not add up to {size[0] * size[1]} pixels")
        return np.repeat(np.arange(len(counts)) % 2, counts).astype(np.uint8).reshape(size, order="F")
    outlines = [np.array(polygon, float).reshape(-1, 2) for polygon in segmentation or ()]
    if not all((np.abs(outline) <= _REACH * max(size)).all() for outline in outlines):
        raise ValueError("a corner lies far outside it")
    polygons = [outline.ravel().tolist() for outline in outlines if len(outline) > 2]
    return rle.decode(rle.merge(rle.frPyObjects(polygons, *size))) if polygons else np.zeros(size, np.uint8)

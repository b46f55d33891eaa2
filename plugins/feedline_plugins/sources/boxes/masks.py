"""Polygons and run lengths, in COCO's forms, as PNG masks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

import feedline
from feedline_plugins.sources.boxes.detection import Columns
from feedline_plugins.sources.importing.ledger import Ledger, option

_NO_MASKS = option("masks", "false")
_REACH = 10  # image sides; pycocotools allocates memory for the whole length of an outline


def mask_columns(segmentations: Iterable[tuple[str, Any]], size: tuple[int, int], ledger: Ledger) -> Columns:
    """Grey PNG files of 0 and 1, from each object's place and segmentation."""
    return stored_masks((decode_mask(segmentation, size, place) for place, segmentation in segmentations), ledger)


def stored_masks(masks: Iterable[np.ndarray], ledger: Ledger) -> Columns:
    files, weights = [], []
    for mask in masks:
        files.append(cv2.imencode(".png", mask)[1].tobytes())
        weights.append(float(mask.any()))
    ledger.notes.update("objects with an empty mask, which gets weight 0" for weight in weights if not weight)
    return {"image/object/mask": files, "image/object/mask/weight": weights}


def decode_mask(segmentation: Any, size: tuple[int, int], place: str) -> np.ndarray:
    try:
        return np.ascontiguousarray(_decode(segmentation, size))
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        problem = f"its segmentation is no list of polygons and no RLE of this image ({error})"
        raise feedline.DataError(f"{place}: {problem}. Fix it, or pass {_NO_MASKS}.") from None


def outlines_of(polygons: Any) -> list[np.ndarray]:
    """Each [corners, 2]. Some tools write a single polygon without the list around it."""
    single = polygons and isinstance(polygons[0], int | float)
    return [np.array(polygon, float).reshape(-1, 2) for polygon in ([polygons] if single else polygons or ())]


def _decode(segmentation: Any, size: tuple[int, int]) -> np.ndarray:
    try:
        from pycocotools import mask as rle
    except ImportError:
        raise feedline.Error(f"masks need `pip install 'feedline[coco]'`. Or pass {_NO_MASKS}.") from None
    if segmentation and isinstance(segmentation, dict):
        counts = segmentation["counts"]
        if tuple(segmentation["size"]) != size:
            raise ValueError(f"its size is {segmentation['size']}, not {list(size)}")
        if isinstance(counts, str):
            return rle.decode({"size": size, "counts": counts})
        if sum(counts) != size[0] * size[1] or min(counts) < 0:
            raise ValueError(f"its runs do not add up to {size[0] * size[1]} pixels")
        return np.repeat(np.arange(len(counts)) % 2, counts).astype(np.uint8).reshape(size, order="F")
    outlines = outlines_of(segmentation)
    if not all((np.abs(outline) <= _REACH * max(size)).all() for outline in outlines):
        raise ValueError("a corner lies far outside it")
    polygons = [outline.ravel().tolist() for outline in outlines if len(outline) > 2]
    return rle.decode(rle.merge(rle.frPyObjects(polygons, *size))) if polygons else np.zeros(size, np.uint8)

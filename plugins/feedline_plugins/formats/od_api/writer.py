"""The features of a standard detection record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

BOX_KEYS = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def detection_features(
    encoded: bytes,
    size: tuple[int, int],
    boxes: Any,
    classes: Sequence[int],
    texts: Sequence[str],
    *,
    source_id: str,
    filename: str = "",
    image_format: str = "jpeg",
) -> dict[str, Any]:
    """For `feedline.serialize`. `boxes` [N, 4] are in pixels of an image of (height, width) `size`."""
    height, width = size
    normalised = np.asarray(boxes).reshape(-1, 4) / np.array([width, height, width, height])
    return {
        "image/encoded": encoded,
        "image/format": image_format,
        "image/height": height,
        "image/width": width,
        "image/source_id": source_id,
        "image/filename": filename,
        **dict(zip(BOX_KEYS, normalised.T, strict=True)),
        "image/object/class/label": list(classes),
        "image/object/class/text": list(texts),
    }

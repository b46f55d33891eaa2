"""Coloured bars that are turned by any angle."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from feedline_plugins.demo.shapes import CLASS_NAMES, COLORS, Scene, backdrop


@dataclass(frozen=True)
class Bars(Scene):
    corners: np.ndarray  # float32 [N, 4, 2], in pixels


def bars(random: np.random.Generator) -> Bars:
    """Up to four, each in a quarter of the picture of its own. One scene in ten has none."""
    height, width = int(random.integers(240, 280)), int(random.integers(300, 360))
    pixels = backdrop(random, height, width)
    count = 0 if random.random() < 0.1 else int(random.integers(1, 5))
    classes = random.integers(1, len(CLASS_NAMES) + 1, count)
    corners, masks = np.zeros((count, 4, 2), np.float32), np.zeros((count, height, width), np.uint8)
    for number, quarter in enumerate(random.permutation(4)[:count]):
        center = (np.add(divmod(quarter, 2), 0.5) + random.uniform(-0.06, 0.06, 2)) * [width / 2, height / 2]
        sides = random.uniform([70, 28], [95, 42])
        corners[number] = cv2.boxPoints((center.tolist(), sides.tolist(), random.uniform(0, 180)))
        # OpenCV counts from the first pixel's centre, here in sixteenths of a pixel.
        cv2.fillConvexPoly(masks[number], np.round((corners[number] - 0.5) * 16).astype(np.int32), (1,), shift=4)
        pixels[masks[number] > 0] = np.clip(COLORS[classes[number]] + random.integers(-25, 25, 3), 0, 255)
    return Bars(pixels, np.hstack([corners.min(1), corners.max(1)]), classes, masks, corners)

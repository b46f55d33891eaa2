"""Coloured shapes on a plain background."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

CLASS_NAMES = {1: "block", 2: "ball", 3: "wedge"}
COLORS = {1: (220, 60, 50), 2: (60, 190, 80), 3: (70, 100, 230)}


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray  # uint8 [H, W, 3]
    boxes: np.ndarray  # float32 [N, 4], in pixels
    classes: np.ndarray  # [N], keys of CLASS_NAMES
    masks: np.ndarray  # uint8 [N, H, W]


def shapes(random: np.random.Generator, most: int = 4) -> Scene:
    """Up to `most` shapes, each in a quarter of the picture of its own. One scene in ten has none."""
    height, width = int(random.integers(200, 260)), int(random.integers(280, 360))
    if random.random() < 0.25:
        height, width = width, height
    pixels = backdrop(random, height, width)
    count = 0 if random.random() < 0.1 else int(random.integers(1, most + 1))
    classes = random.integers(1, len(CLASS_NAMES) + 1, count)
    boxes, masks = np.zeros((count, 4), np.float32), np.zeros((count, height, width), np.uint8)
    cell = np.array([width // 2, height // 2])
    for number, quarter in enumerate(random.permutation(4)[:count]):
        sides = (cell * random.uniform(0.4, 0.85, 2)).astype(int)
        corner = cell * divmod(quarter, 2) + random.integers(0, cell - sides)
        boxes[number] = (*corner, *(corner + sides))
        (left, top), (right, bottom) = corner, corner + sides
        masks[number, top:bottom, left:right] = _outline(classes[number], *sides)
        pixels[masks[number] > 0] = np.clip(COLORS[classes[number]] + random.integers(-25, 25, 3), 0, 255)
    return Scene(pixels, boxes, classes, masks)


def backdrop(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Soft, greyish clouds."""
    clouds = random.integers(90, 170, (3, 4, 1)) + random.integers(-12, 12, (3, 4, 3))
    return cv2.resize(clouds.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def encode(pixels: np.ndarray, extension: str = ".jpg") -> bytes:
    """An image file from RGB or grey pixels."""
    return cv2.imencode(extension, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def _outline(kind: int, width: int, height: int) -> np.ndarray:
    y, x = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
    return {1: x * y <= 1, 2: x**2 + y**2 <= 1.02, 3: 2 * np.abs(x) <= y + 1.06}[kind]

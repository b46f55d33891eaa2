"""Where a step takes the pixels of one object, found without knowing what it does to colours.

The object is painted with a chequerboard and with the inverse one. Both pictures have the same histogram, so under
the same draws their results differ only where the object went.
"""

from __future__ import annotations

import itertools

import cv2
import numpy as np
import tensorflow as tf

from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.planar import Boxes
from feedline.example.raster import Image, Masks
from feedline.testing.fixture import Edit

MASK, OWNER = "kit_mask", "kit_owner"
_COLORS = np.array([[235, 210, 60], [20, 50, 110]], np.uint8)
_SLACK = 2  # pixels that resampling and blur may spread


def photo(example: Example) -> str | None:
    """The name of the RGB picture that steps act on."""
    images = example.find(Image).items()
    return next((name for name, image in images if image.view == example.view and image.channels == 3), None)


def instance_boxes(example: Example) -> str | None:
    found = example.find(Boxes).items()
    return next((name for name, boxes in found if boxes.view == example.view and boxes.axes == ("instances",)), None)


def painter(inverse: bool) -> Edit:
    """Marks the first example that it is given: its first box, or else a place off the centre. Others are partners."""
    turn = itertools.count()

    def paint(example: Example) -> Example:
        own, example = next(turn) == 0, example.settle().render()
        name, boxes = str(photo(example)), instance_boxes(example)
        pixels = example[name].numpy().copy()
        height, width = pixels.shape[:2]
        count = int(example.length("instances")) if boxes else 0
        box = (
            example[boxes][0] if boxes and count else np.array([0.15, 0.2, 0.4, 0.45]) * [width, height, width, height]
        )
        left, top, right, bottom = np.clip(np.round(box), 0, [width, height, width, height]).astype(int)
        mask = np.zeros((height, width), np.uint8)
        if own:
            board = (np.indices((4, 4)).sum(0) + inverse) % 2
            board = board.repeat((bottom - top) // 4, 0).repeat((right - left) // 4, 1)
            window = np.s_[top : top + board.shape[0], left : left + board.shape[1]]
            pixels[window], mask[window] = _COLORS[board], 1
        marks: dict[str, object] = {name: tf.constant(pixels), MASK: Masks(mask, (), view=example.view)}
        if boxes:
            marks[OWNER] = Field(((np.arange(count) == 0) & own).astype(np.int32), ("instances",))
        return example.set(**marks)

    return paint


def difference(first: tf.Tensor, second: tf.Tensor) -> np.ndarray:
    """bool [H, W]: where two pictures clearly differ."""
    gap = np.abs(first.numpy().astype(int) - second.numpy()).max(-1)
    return gap > max(gap.max(initial=0) / 2, 16)


def share_in_mask(marked: np.ndarray, mask: np.ndarray) -> float:
    grown = cv2.dilate(mask, np.ones((2 * _SLACK + 1,) * 2, np.uint8))
    return float(grown[marked].astype(bool).mean()) if grown.shape == marked.shape else 0.0


def share_in_boxes(marked: np.ndarray, boxes: np.ndarray) -> float:
    points = np.argwhere(marked)[:, None, ::-1] + 0.5
    return float(((points >= boxes[:, :2] - _SLACK) & (points <= boxes[:, 2:] + _SLACK)).all(-1).any(-1).mean())

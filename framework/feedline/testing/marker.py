"""Marks that show where a step takes a picture, without knowing what it does to colours.

An object is painted with a chequerboard and with the inverse one. Both pictures have the same histogram, so under
the same draws their results differ only where the object went. A mask covers the object. Another shows the whole
picture, with a spot under each of three points that the example also carries as labels.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np
import tensorflow as tf

from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.image import Image, Masks
from feedline.example.planar import Boxes, Keypoints, Planar
from feedline.geometry.transform import Transform
from feedline.geometry.view import View

MASK, OWNER, SPOTS, FOREIGN = "kit_mask", "kit_owner", "kit_spots", "kit_foreign"
SLACK = 2  # pixels that resampling and blur may spread
_COLORS = np.array([[235, 210, 60], [20, 50, 110]], np.uint8)
_POINTS = np.array([[0.2, 0.25], [0.8, 0.25], [0.45, 0.8]], np.float32)  # left, right, middle; in the object
_FIRST_SPOT = 2  # 1 is the rest of the picture


@dataclass(frozen=True, eq=False)
class Foreign(Planar):
    """Points [..., 2], as a kind of field that no step can know."""

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        return transform.apply(self.value)


def photo(example: Example) -> str | None:
    """The name of the single RGB picture that steps act on."""
    images = example.find(Image).items()
    return next((name for name, each in images if (each.view, each.channels, each.axes) == (example.view, 3, ())), None)


def instance_boxes(example: Example) -> str | None:
    found = example.find(Boxes).items()
    return next((name for name, boxes in found if boxes.view == example.view and boxes.axes == ("instances",)), None)


def keypoints_name(example: Example) -> str:
    """The usual name where that is free, so that a step which asks for it meets the marker's."""
    return "kit_keypoints" if "keypoints" in example or "keypoints" in example.axes else "keypoints"


def marked(example: Example, probes: Collection[str], *, own: bool = True, inverse: bool = False) -> Example:
    """A rendered example with its first box marked, or else a place off the centre.

    `probes` names the point labels to add. A partner, which is not `own`, gets the same fields with nothing in them.
    """
    name, boxes, view = str(photo(example)), instance_boxes(example), example.view
    pixels = example[name].numpy().copy()
    extent = np.array(pixels.shape[1::-1] * 2)
    count = int(example.length("instances")) if boxes else 0
    box = example[boxes][0] if boxes and count else np.array([0.15, 0.2, 0.4, 0.45]) * extent
    left, top, right, bottom = np.clip(np.round(box), 0, extent).astype(int)
    points = (_POINTS * [right - left, bottom - top] + [left, top]).astype(np.float32)
    mask, spots = np.zeros(pixels.shape[:2], np.uint8), np.full(pixels.shape[:2], own, np.uint8)
    if own:
        board = (np.indices((4, 4)).sum(0) + inverse) % 2
        board = board.repeat((bottom - top) // 4, 0).repeat((right - left) // 4, 1)
        window = np.s_[top : top + board.shape[0], left : left + board.shape[1]]
        pixels[window], mask[window] = _COLORS[board], 1
        for number, (x, y) in enumerate(points.astype(int), _FIRST_SPOT):
            spots[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = number
    marks: dict[str, object] = {name: tf.constant(pixels), MASK: Masks(mask, (), view=view)}
    marks[SPOTS] = Masks(spots, (), view=view, binary=False)
    if boxes:
        marks[OWNER] = Field(((np.arange(count) == 0) & own).astype(np.int32), ("instances",))
    for other, found in example.find(Masks).items():
        if own and count and (found.view, found.axes) == (view, ("instances",)):  # a step may draw the box around it
            marks[other] = tf.concat([mask[None], example[other][1:]], 0)
    parts = np.c_[points, np.full(3, 2 * own)].astype(np.float32)
    labels = {
        FOREIGN: Foreign(points, view=view),
        "kit_keypoints": Keypoints(parts, ("kit_parts",), view=view, pairs=((0, 1),)),
        "keypoints": Keypoints(np.tile(parts, (count, 1, 1)), view=view, pairs=((0, 1),))
        if boxes
        else Keypoints(parts, ("keypoints",), view=view, pairs=((0, 1),)),
    }
    return example.set(**marks, **{name: labels[name] for name in probes})


def difference(first: tf.Tensor, second: tf.Tensor) -> np.ndarray:
    """bool [H, W]: where two pictures clearly differ."""
    gap = cv2.absdiff(first.numpy(), second.numpy())
    gap = np.maximum.reduce([gap[..., channel] for channel in range(gap.shape[-1])])
    return gap > max(gap.max(initial=0) / 2, 16)


def is_solid(marked: np.ndarray) -> bool:
    """Not so the sliver that resampling leaves of an object just outside the canvas."""
    return bool(cv2.erode(marked.astype(np.uint8), np.ones((2, 2), np.uint8), borderValue=(0,)).any())


def share_in_mask(marked: np.ndarray, mask: np.ndarray) -> float:
    grown = cv2.dilate(mask, np.ones((2 * SLACK + 1,) * 2, np.uint8))
    return float(grown[marked].astype(bool).mean()) if grown.shape == marked.shape else 0.0


def share_in_boxes(marked: np.ndarray, boxes: np.ndarray) -> float:
    points = _centers(marked)[:, None]
    return float(((points >= boxes[:, :2] - SLACK) & (points <= boxes[:, 2:] + SLACK)).all(-1).any(-1).mean())


def spots_of(example: Example) -> list[np.ndarray]:
    """For each of the three points, the centres [N, 2] of the pixels that show its spot."""
    spots = example[SPOTS].numpy()
    return [_centers(spots == _FIRST_SPOT + number) for number in range(len(_POINTS))]


def _centers(chosen: np.ndarray) -> np.ndarray:
    return np.argwhere(chosen)[:, ::-1] + 0.5

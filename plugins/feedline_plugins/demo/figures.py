"""Stick figures that face the camera, with a coloured dot on each keypoint."""

from __future__ import annotations

import colorsys
import math
from dataclasses import dataclass

import cv2
import numpy as np

from feedline_plugins.demo.shapes import Scene, backdrop
from feedline_plugins.formats.skeleton import SKELETONS, Skeleton

FIGURE_NAMES = {1: "figure"}
_SHIFT = 4  # OpenCV draws at 1/16 of a pixel

# Each keypoint's distance to the side of the middle and its height, on the scale -1 to 1. `pairs` give the side.
_POSES = {
    SKELETONS["coco"].names: [
        (0, -0.72),
        *np.repeat([(0.13, -0.93), (0.33, -0.8), (0.35, -0.48), (0.65, -0.2), (0.9, 0.1)], 2, 0),
        *np.repeat([(0.22, 0.12), (0.3, 0.55), (0.35, 0.97)], 2, 0),
    ],
    SKELETONS["mars"].names: [(0, -0.95), (0.5, -0.6), (0.5, -0.6), (0, -0.25), (0.8, 0.35), (0.8, 0.35), (0, 0.95)],
}


@dataclass(frozen=True)
class Figures(Scene):
    keypoints: np.ndarray  # float32 [N, K, 3], in pixels


def figures(random: np.random.Generator, skeleton: Skeleton, most: int = 2) -> Figures:
    """Up to `most` figures side by side. One scene in ten has none, and one point in twenty is unlabelled."""
    height, width = int(random.integers(200, 260)), int(random.integers(140, 180)) * most
    pixels = backdrop(random, height, width)
    count = 0 if random.random() < 0.1 else int(random.integers(1, most + 1))
    keypoints, boxes = np.zeros((count, skeleton.count, 3), np.float32), np.zeros((count, 4), np.float32)
    masks = np.zeros((count, height, width), np.uint8)
    for number, column in enumerate(random.permutation(most)[:count]):
        cell = np.array([width / most, height])
        points = (pose(random, skeleton) + np.array([column, 0])) * cell
        labelled = random.random(skeleton.count) > 0.05
        draw_figure(pixels, points, labelled, skeleton, radius=5)
        keypoints[number] = np.c_[points, np.full(len(points), 2)] * labelled[:, None]
        boxes[number] = np.clip([*(points.min(0) - 6), *(points.max(0) + 6)], 0, [width, height] * 2)
        cv2.fillConvexPoly(masks[number], cv2.convexHull(points.astype(np.int32)), (1,))
    return Figures(pixels, boxes, np.ones(count, int), masks, keypoints)


def pose(random: np.random.Generator, skeleton: Skeleton) -> np.ndarray:
    """[K, 2] between 0 and 1: the resting pose, bent, turned, scaled and shifted a little."""
    angle = random.uniform(-0.2, 0.2)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = (_resting(skeleton) + random.normal(0, 0.03, (skeleton.count, 2))) @ turn
    return np.clip(points * random.uniform(0.28, 0.38) + random.uniform(0.45, 0.55, 2), 0.02, 0.98)


def draw_figure(pixels: np.ndarray, points: np.ndarray, shown: np.ndarray, skeleton: Skeleton, radius: float) -> None:
    """Left and right share a colour, so that a mirrored figure looks like any other."""
    places = [(int(x), int(y)) for x, y in np.round((points - 0.5) * 2**_SHIFT)]
    for first, second in skeleton.limbs:
        cv2.line(pixels, places[first], places[second], (40, 40, 40), max(int(radius / 2), 1), cv2.LINE_AA, _SHIFT)
    groups = _groups(skeleton)
    for number, group in enumerate(groups):
        color = colorsys.hsv_to_rgb(number / len(groups), (1, 0.45, 1)[number % 3], (255, 255, 150)[number % 3])
        for part in filter(shown.__getitem__, group):
            cv2.circle(pixels, places[part], round(radius * 2**_SHIFT), color, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def _groups(skeleton: Skeleton) -> list[tuple[int, ...]]:
    pairs = skeleton.pairs or ()
    return sorted([*pairs, *((part,) for part in set(range(skeleton.count)).difference(*pairs))])


def _resting(skeleton: Skeleton) -> np.ndarray:
    if skeleton.names in _POSES:
        points = np.array(_POSES[skeleton.names], float)
    else:  # a grid, which pairs fill from the middle outwards
        groups, points = _groups(skeleton), np.zeros((skeleton.count, 2))
        side = math.ceil(math.sqrt(len(groups)))
        for number, group in enumerate(groups):
            row, column = (np.array(divmod(number, side)) + 0.5) / side
            points[list(group)] = column if skeleton.pairs else 2 * column - 1, 2 * row - 1
    points[[right for _, right in skeleton.pairs or ()], 0] *= -1
    return points

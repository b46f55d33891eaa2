"""Road users on flat ground, as a lidar and a camera see them."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

_SIZES = {"vehicle": (4.0, 1.7, 1.5), "pedestrian": (0.7, 0.6, 1.8), "cyclist": (1.8, 0.6, 1.7)}
_COLORS = {"vehicle": (220, 60, 50), "pedestrian": (60, 190, 80), "cyclist": (70, 100, 230)}
_SHINE = {"vehicle": 0.9, "pedestrian": 0.3, "cyclist": 0.6}
_SIGNS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
_GROUND_POINTS = 3000
POINTS_PER_OBJECT = 120


@dataclass(frozen=True)
class Street:
    points: np.ndarray  # [P, 4]: x, y, z and reflectance
    boxes: np.ndarray  # [N, 7], the farthest first
    kinds: list[str]

    def outlines(self, projection: np.ndarray) -> list[np.ndarray | None]:
        """Each box's corners in pixels, or None where one is behind the camera."""
        scaled = [_on_box(_SIGNS, box) @ projection[:, :3].T + projection[:, 3] for box in self.boxes]
        return [each[:, :2] / each[:, 2:] if (each[:, 2] > 1).all() else None for each in scaled]

    def picture(self, projection: np.ndarray, height: int, width: int) -> np.ndarray:
        pixels = np.full((height, width, 3), 110, np.uint8)
        pixels[: height // 2] = (170, 200, 230)
        for kind, corners in zip(self.kinds, self.outlines(projection), strict=True):
            if corners is not None:
                cv2.fillConvexPoly(pixels, cv2.convexHull(corners.astype(np.int32)), _COLORS[kind])
        return pixels


def street(random: np.random.Generator, ground: float, spread: float) -> Street:
    """Up to five objects within `spread` radians of straight ahead, on the height `ground`. One in ten has none."""
    count = 0 if random.random() < 0.1 else int(random.integers(1, 6))
    kinds = random.choice(list(_SIZES), count).tolist()
    distances = np.sort(random.choice(np.arange(9, 45, 5), count, replace=False))[::-1]
    boxes = np.zeros((count, 7))
    radius, angle = random.choice(np.geomspace(3, 60, 24), _GROUND_POINTS), random.uniform(0, 7, _GROUND_POINTS)
    floor = [radius * np.cos(angle), radius * np.sin(angle), random.uniform(-0.06, -0.01, _GROUND_POINTS) + ground]
    clouds = [np.stack([*floor, random.uniform(0, 0.2, _GROUND_POINTS)], 1)]
    for box, kind, distance in zip(boxes, kinds, distances, strict=True):
        size, bearing = _SIZES[kind] * random.uniform(0.9, 1.1, 3), random.uniform(-spread, spread)
        box[:] = distance * np.cos(bearing), distance * np.sin(bearing), ground + size[2] / 2, *size, random.normal()
        shell = random.uniform(-1, 1, (POINTS_PER_OBJECT, 3))
        shell *= 0.48 / np.abs(shell).max(1, keepdims=True)
        clouds.append(np.column_stack([_on_box(shell, box), random.normal(_SHINE[kind], 0.03, POINTS_PER_OBJECT)]))
    return Street(np.concatenate(clouds), boxes, kinds)


def _on_box(shares: np.ndarray, box: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(box[6]), np.sin(box[6])
    return (shares * box[3:6]) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + box[:3]

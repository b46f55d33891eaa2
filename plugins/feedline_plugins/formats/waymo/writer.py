"""Demo frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline_plugins.demo.shapes import encode
from feedline_plugins.demo.street import POINTS_PER_OBJECT, street
from feedline_plugins.formats.waymo.cameras import TIMES

_BEARINGS = {"FRONT": 0, "FRONT_LEFT": 45, "FRONT_RIGHT": -45, "SIDE_LEFT": 90, "SIDE_RIGHT": -90}
_IDS = {"vehicle": 1, "pedestrian": 2, "cyclist": 4}
_WIDTH, _FOCAL = 384, 300.0


def demo_features(number: int, random: np.random.Generator, lasers: list[str]) -> dict[str, Any]:
    """`lasers` holds the keys that share the points."""
    scene = street(random, ground=0, spread=0.9)
    count, pose = len(scene.boxes), np.eye(4)
    pose[0, 3] = number
    features = {
        "pose": pose,
        "run_segment": f"demo_{number // 16}",
        "run_start_offset": 1_550_000_000_000_000 + 100_000 * number,
        "time_of_day": ("Day", "Night", "Dawn/Dusk")[number % 3],
        "location": "location_sf",
        "weather": "rain" if number % 4 == 3 else "sunny",
        "labels": [_IDS[kind] for kind in scene.kinds],
        "label_ids": [f"{number}_{each}" for each in range(count)],
        "bboxes_3d": scene.boxes,
        "label_metadata": np.zeros((count, 4)),
        "bboxes_3d_num_points": [POINTS_PER_OBJECT] * count,
        "detection_difficulties": [0] * count,
        "tracking_difficulties": [0] * count,
        "single_frame_detection_difficulties": [1] * count,
    }
    points = np.pad(scene.points, [(0, 0), (0, 2)])
    for turn, key in enumerate(lasers):
        features[key] = points[turn :: len(lasers)]
    for name, degrees in _BEARINGS.items():
        height = 176 if name.startswith("SIDE") else 256
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        extrinsics = np.array([[cos, -sin, 0, 1.5], [sin, cos, 0, 0], [0, 0, 1, 2.1], [0, 0, 0, 1]])
        lens = np.array([[_WIDTH / 2, -_FOCAL, 0, 0], [height / 2, 0, -_FOCAL, 0], [1, 0, 0, 0]])
        features |= {
            f"image_{name}": encode(scene.picture(lens @ np.linalg.inv(extrinsics), height, _WIDTH)),
            f"image_{name}_shape": [height, _WIDTH, 3],
            f"image_{name}_pose": pose,
            f"image_{name}_velocity": [10.0, 0, 0, 0, 0, 0],
            **{f"image_{name}_{time}": 0.01 if time == "shutter" else number / 10 for time in TIMES},
            f"camera_{name}_intrinsics": [_FOCAL, _FOCAL, _WIDTH / 2, height / 2, 0, 0, 0, 0, 0],
            f"camera_{name}_extrinsics": extrinsics,
            f"camera_{name}_rolling_shutter_direction": 4,
        }
    return features

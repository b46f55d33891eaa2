"""The features of a KITTI record, and demo frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_plugins.demo.shapes import encode
from feedline_plugins.demo.street import street

CLASS_NAMES = (
    "Background",
    "Car",
    "Van",
    "Truck",
    "Pedestrian",
    "Person_sitting",
    "Cyclist",
    "Tram",
    "Misc",
    "DontCare",
)
BOX_KEYS = [f"object/image/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
_NO_3D = (-1000, -1000, -1000, -1, -1, -1, -10)


@dataclass(frozen=True)
class Label:
    name: str
    box: Sequence[float]  # xmin, ymin, xmax, ymax in pixels
    box_3d: Sequence[float] | None  # in the lidar's frame
    truncation: float = 0.0
    occlusion: int = 0


def kitti_features(
    frame: str,
    points: np.ndarray,
    labels: Sequence[Label],
    projection: np.ndarray,
    velo_to_camera: np.ndarray,
    size: tuple[int, int] | None,
    encoded: bytes,
) -> dict[str, Any]:
    """For `feedline.serialize`. `projection` [3, 4] starts from the camera's frame."""
    boxes = np.array([label.box for label in labels], float).reshape(-1, 4)
    boxes_3d = np.array([label.box_3d or _NO_3D for label in labels], float).reshape(-1, 7)
    return {
        "image/source_id": frame,
        "image/encoded": encoded,
        "image/format": "JPEG" if encoded.startswith(b"\xff\xd8") else "PNG",
        **({"image/height": size[0], "image/width": size[1]} if size else {}),
        "pointcloud/xyz": points[:, :3],
        "pointcloud/reflectance": points[:, 3],
        **dict(zip(BOX_KEYS, boxes.T, strict=True)),
        "object/label": [label.name for label in labels],
        "object/has_3d_info": [int(label.box_3d is not None) for label in labels],
        "object/occlusion": [label.occlusion for label in labels],
        "object/truncation": [label.truncation for label in labels],
        "object/velo/bbox/xyz": boxes_3d[:, :3],
        "object/velo/bbox/dim_xyz": boxes_3d[:, 3:6],
        "object/velo/bbox/phi": boxes_3d[:, 6],
        "transform/velo_to_image_plane": projection @ velo_to_camera,
        "transform/velo_to_camera": velo_to_camera,
        "transform/camera_to_velo": np.linalg.inv(velo_to_camera),
    }


def demo_features(number: int, random: np.random.Generator) -> dict[str, Any]:
    height, width = 250, 830
    projection = np.array([[480, 0, width / 2, 0], [0, 480, height / 2, 0], [0, 0, 1, 0]])
    velo_to_camera = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])
    scene, camera = street(random, ground=-1.73, spread=0.55), projection @ velo_to_camera
    names = {"vehicle": "Car", "pedestrian": "Pedestrian", "cyclist": "Cyclist"}
    labels = [
        Label(names[kind], np.clip([*corners.min(0), *corners.max(0)], 0, [width, height] * 2).tolist(), box.tolist())
        for kind, box, corners in zip(scene.kinds, scene.boxes, scene.outlines(camera), strict=True)
        if corners is not None
    ]
    encoded = encode(scene.picture(camera, height, width), ".png")
    return kitti_features(f"{number:06d}", scene.points, labels, projection, velo_to_camera, (height, width), encoded)

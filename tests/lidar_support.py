"""Lidar frames made with NumPy, and references that are independent of the code under test."""

import numpy as np

import feedline
import support

VELO_TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])
PROJECTION = np.array([[50, 0, 45, 2], [0, 48, 30, 1], [0, 0, 1, 0]]) @ VELO_TO_CAMERA
NO_3D = [-1000, -1000, -1000, -1, -1, -1, -10]
NAMES = {1: "Car", 2: "Van", 3: "Truck"}


def turn(yaw):
    return np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def inside(points, boxes):
    """bool [N, P]."""
    each = [(np.abs((points - box[:3]) @ turn(box[6])) <= box[3:6] / 2).all(1) for box in np.asarray(boxes)]
    return np.array(each, bool).reshape(len(boxes), len(points))


def project(matrix, points):
    scaled = np.asarray(points) @ np.asarray(matrix)[:, :3].T + np.asarray(matrix)[:, 3]
    return scaled[..., :2] / scaled[..., 2:]


def scene(random, boxes=3, each=20):
    """Boxes in front of the camera, and points that lie clearly inside or clearly outside each."""
    boxes = random.uniform([10, -4, -1, 1, 0.5, 1, -4], [30, 4, 1, 5, 2, 2, 4], (boxes, 7))
    shares = random.choice([-0.7, -0.45, -0.2, 0.1, 0.45, 0.6], (len(boxes), each, 3))
    points = [(share * box[3:6]) @ turn(box[6]).T + box[:3] for share, box in zip(shares, boxes, strict=True)]
    return np.reshape(points, (-1, 3)).astype(np.float32), boxes.astype(np.float32)


def cloud(points, boxes=(), classes=None, camera=False, row=None, **more):
    """An Example in which each point's feature is its number."""
    points, boxes = np.float32(points).reshape(-1, 3), np.float32(boxes).reshape(-1, 7)
    if camera:
        more |= {"image": feedline.Image(support.smooth_image()), "camera": feedline.Camera(np.float32(PROJECTION))}
    return support.example(
        row=row,
        points_xyz=feedline.Points3D(points),
        points_feature=feedline.Field(np.arange(len(points), dtype=np.float32)[:, None], ("points",), role="feature"),
        bboxes_3d=feedline.Boxes3D(boxes),
        labels=feedline.Classes(np.int32(classes or [1] * len(boxes)), ("instances",), names=NAMES),
        **more,
    )


def numbers(example):
    """Which of the points of `cloud` are left."""
    return example["points_feature"].numpy()[:, 0].astype(int).tolist()


def pillars(scan, limits, cell, most, depth):
    """Pillars by a plain loop over the points."""
    low, high, found = np.float32(limits[:3]), np.float32(limits[3:]), {}
    scan = scan[((scan[:, :3] >= low) & (scan[:, :3] < high)).all(1)]
    for (column, row), point in zip(np.floor((scan[:, :2] - low[:2]) / np.float32(cell)).tolist(), scan, strict=True):
        found.setdefault((row, column), []).append(point)
    points, sizes, cells = np.zeros((most, depth, 4), np.float32), np.zeros(most, int), np.zeros((most, 2), int)
    for number, (place, members) in enumerate(list(found.items())[:most]):
        cells[number], sizes[number] = place, min(len(members), depth)
        points[number, : sizes[number]] = members[:depth]
    return {"pillar_points": points, "pillar_sizes": sizes, "pillar_cells": cells, "num_pillars": min(len(found), most)}

import numpy as np
import pytest

import feedline
from feedline_plugins.augmentations.lidar.objects import CountPoints, FilterObjects, PasteObjects
from feedline_plugins.augmentations.lidar.points import (
    DropFrustum,
    DropPoints,
    KeepInCamera,
    KeepInRange,
    ShufflePoints,
)
from feedline_plugins.augmentations.lidar.world import FlipWorld, RotateWorld
from feedline_plugins.lidar.boxes import overlap
from lidar_support import NO_3D, PROJECTION, cloud, inside, numbers, project, scene

POINTS = np.random.default_rng(0).uniform([-20, -20, -3], [20, 20, 3], (2000, 3)).astype(np.float32)


def run(step, example, seed=0):
    return step.apply(example, feedline.Rng(seed))


@pytest.mark.parametrize(
    "step",
    [
        DropPoints(),
        DropFrustum(),
        ShufflePoints(),
        KeepInRange(),
        KeepInCamera(),
        CountPoints(),
        FilterObjects([1], None, min_points=1),
    ],
)
def test_steps_take_an_empty_frame(step):
    result = run(step, cloud([], camera=True))
    assert (result["points_xyz"].shape, result["bboxes_3d"].shape) == ((0, 3), (0, 7))


def test_dropout_and_shuffle_keep_features_with_their_points():
    result = run(ShufflePoints(), run(DropPoints(0.3), cloud(POINTS)))
    kept = numbers(result)
    assert 1300 < len(set(kept)) == len(kept) < 1500
    assert kept != sorted(kept)
    assert result.counts["dropped_points"] == len(POINTS) - len(kept)
    np.testing.assert_array_equal(result["points_xyz"], POINTS[kept])


@pytest.mark.parametrize("seed", range(6))
def test_a_frustum_is_one_wedge_even_across_the_back(seed):
    angles = np.radians(np.arange(360))
    ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
    kept = np.isin(np.arange(720), numbers(run(DropFrustum(181, beyond=5), cloud([ring * 2, ring * 9]), seed)))
    assert kept[:360].all()
    assert (~kept).sum() == 181
    assert (kept[360:] != np.roll(kept[360:], 1)).sum() == 2


def test_the_range_applies_to_the_moved_world():
    boxes = [[5, 4, 0, 1, 1, 1, 0], [5, -4, 0, 1, 1, 1, 0], NO_3D]
    result = run(KeepInRange((0, 0, -1, 10, 8, 2)), run(FlipWorld(p=1), cloud(POINTS, boxes, [1, 2, 3])))
    flipped = POINTS * [1, -1, 1]
    assert numbers(result) == np.flatnonzero(((flipped >= [0, 0, -1]) & (flipped < [10, 8, 2])).all(1)).tolist()
    np.testing.assert_allclose(result["points_xyz"], flipped[numbers(result)])
    assert result["labels"].numpy().tolist() == [2, 3]


def test_the_camera_sees_what_is_in_front_and_inside_its_crop():
    cropped = run(RotateWorld(90), cloud(POINTS, camera=True)).warp([[1, 0, -20], [0, 1, -10]], (30, 50))
    pixels = project(PROJECTION, POINTS)
    seen = (POINTS[:, 0] > 0.4) & ((pixels >= [20, 10]) & (pixels <= [70, 40])).all(1)
    assert numbers(run(KeepInCamera(), cropped)) == np.flatnonzero(seen).tolist()


def test_objects_are_filtered_by_class_difficulty_and_points():
    points, boxes = scene(np.random.default_rng(1), 4)
    boxes = np.float32([*boxes, [-50, 0, 0, 1, 1, 1, 0], NO_3D])
    levels = feedline.Field(np.int32([3, 2, 1, 0, 3, 0]), ("instances",))
    example, counts = cloud(points, boxes, [1, 2, 3, 1, 2, 3], difficulties=levels), inside(points, boxes).sum(1)
    np.testing.assert_array_equal(run(CountPoints(), example)["bboxes_3d_num_points"], counts)
    for step, rows in [
        (FilterObjects(["car", 3]), [0, 2, 3, 5]),
        (FilterObjects(difficulties=[2, 3]), [0, 1, 4]),
        (FilterObjects(min_points=int(counts[0])), counts >= counts[0]),
    ]:
        np.testing.assert_array_equal(run(step, example)["bboxes_3d"], boxes[rows])
    with pytest.raises(feedline.ConfigError, match="Did you mean 'Truck'"):
        run(FilterObjects(["Trucks"]), example)


def test_overlap_heeds_the_yaw():
    bar = feedline.Boxes3D(np.float32([[0, 0, 0, 10, 1, 1, np.pi / 4]]))
    others = np.float32([[2, 2, 0, 1, 1, 1, 0], [2, -2, 0, 1, 1, 1, 0], [0, 0, 0, 10, 1, 1, -np.pi / 4], NO_3D])
    assert overlap(bar, feedline.Boxes3D(others)).numpy().tolist() == [[True, False, True, False]]


def test_pasted_objects_bring_their_points_and_avoid_others():
    free, blocked, empty = [10, 0, 0, 4, 2, 2, 0.5], [0, 10, 0, 4, 2, 2, 0], [40, 0, 0, 4, 2, 2, 0]
    other = cloud([[10, 0.1, 0], [10, 0.2, 0], [0, 10, 0], [0, 10.1, 0], [20, 0, 0]], [free, blocked, empty], [2, 3, 3])
    own = [0, 11, 0, 4, 2, 2, 1]
    example = cloud([[10, 0, 0.5], [0, 11, 0]], [own], row={"partner": lambda *_: other})
    result = run(PasteObjects(frames=2, min_points=2), example)
    np.testing.assert_allclose(result["bboxes_3d"], [own, free])
    np.testing.assert_allclose(result["points_xyz"], [[10, 0.1, 0], [10, 0.2, 0], [0, 11, 0]])
    assert (result["labels"].numpy().tolist(), result.counts["pasted_objects"]) == ([1, 2], 1)
    with pytest.raises(feedline.ConfigError, match="cannot show its objects in image"):
        run(PasteObjects(), cloud([], camera=True))

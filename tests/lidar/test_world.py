import numpy as np
import pytest

import feedline
from feedline_plugins.augmentations.geometry.flip import Flip
from feedline_plugins.augmentations.geometry.resize import Resize
from feedline_plugins.augmentations.geometry.rotate import Rotate
from feedline_plugins.augmentations.lidar.world import FlipWorld, RotateWorld, ScaleWorld, TranslateWorld
from feedline_plugins.lidar.fields import FromScene, ToScene
from lidar_support import NO_3D, PROJECTION, VELO_TO_CAMERA, cloud, inside, project, scene

MOVES = [
    RotateWorld(180),
    RotateWorld((10, 30), p=0.5),
    FlipWorld(),
    FlipWorld(axis="x", p=1),
    ScaleWorld((0.5, 2)),
    TranslateWorld((3, 3, 1), p=0.7),
]


def chain(example, steps, seed=0):
    for number, step in enumerate(steps):
        example = step.apply(example, feedline.Rng(seed).fork(str(number)))
    return example


@pytest.mark.parametrize("seed", range(40))
def test_any_chain_keeps_points_in_their_boxes_and_on_their_pixels(seed):
    random = np.random.default_rng(seed)
    points, boxes = scene(random)
    poses = {
        "to_camera": FromScene(np.float32(VELO_TO_CAMERA)),
        "from_camera": ToScene(np.float32(np.linalg.inv(VELO_TO_CAMERA))),
    }
    steps = [MOVES[0], *random.choice(MOVES, random.integers(0, 7))]
    moved = chain(cloud(points, boxes, camera=True, **poses), random.permutation(steps), seed)
    after = moved["points_xyz"].numpy()
    assert np.abs(after - points).max() > 0.01
    assert inside(points, boxes).any()
    np.testing.assert_array_equal(inside(after, moved["bboxes_3d"]), inside(points, boxes))
    np.testing.assert_allclose(project(moved["camera"], after), project(PROJECTION, points), atol=2e-3)
    np.testing.assert_allclose(moved["to_camera"].numpy() @ moved["from_camera"].numpy(), np.eye(4), atol=1e-4)
    in_camera = np.c_[after, np.ones(len(after))] @ moved["to_camera"].numpy().T
    np.testing.assert_allclose(in_camera, np.c_[points, np.ones(len(points))] @ VELO_TO_CAMERA.T, atol=1e-3)


def test_moves_wait_until_the_points_are_read():
    example = cloud(*scene(np.random.default_rng(0)))
    assert chain(example, MOVES).fields["points_xyz"].value is example.fields["points_xyz"].value


@pytest.mark.parametrize(
    ("step", "box"),
    [
        (FlipWorld(axis="y", p=1), [10, -2, 1, 4, 2, 1.5, -0.3]),
        (FlipWorld(axis="x", p=1), [-10, 2, 1, 4, 2, 1.5, np.pi - 0.3]),
        (RotateWorld((90, 90)), [-2, 10, 1, 4, 2, 1.5, np.pi / 2 + 0.3]),
        (ScaleWorld((2, 2)), [20, 4, 2, 8, 4, 3, 0.3]),
    ],
)
def test_headings_and_sizes_follow_the_stated_convention(step, box):
    moved = chain(cloud([], [[10, 2, 1, 4, 2, 1.5, 0.3], NO_3D]), [step])
    np.testing.assert_allclose(moved["bboxes_3d"], [box, NO_3D], atol=1e-5)
    np.testing.assert_allclose(moved.take("instances", 0)["bboxes_3d"], box, atol=1e-5)


def test_a_point_lands_on_its_own_spot_after_2d_and_3d_steps():
    point = np.float32([[12, 3, -1]])
    x, y = project(PROJECTION, point)[0]
    rows, columns = np.mgrid[:60, :90] + 0.5
    spot = np.uint8(255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8))
    example = cloud(point, camera=True).set(image=np.dstack([spot] * 3))
    moved = chain(example, [MOVES[0], Flip(p=1), Rotate((20, 20)), FlipWorld(p=1), Resize((100, 120))])
    weights, (rows, columns) = moved["image"].numpy()[..., 0], np.mgrid[:100, :120] + 0.5
    center = np.average(columns, weights=weights), np.average(rows, weights=weights)
    np.testing.assert_allclose(project(moved["camera"], moved["points_xyz"])[0], center, atol=0.1)


def test_an_empty_world_moves():
    moved = chain(cloud([]), MOVES)
    assert (moved["points_xyz"].shape, moved["bboxes_3d"].shape) == ((0, 3), (0, 7))


def test_a_move_refuses_an_example_without_3d_fields():
    with pytest.raises(feedline.ConfigError, match="needs a 3D field"):
        chain(cloud([]).without("points_xyz", "bboxes_3d"), MOVES)

import numpy as np
import pytest

import feedline
from feedline_plugins.augmentations.geometry.instance_crop import CropInstance, FrameInstance, HalfBody
from feedline_plugins.augmentations.geometry.rotate import Rotate
from feedline_plugins.augmentations.labels.per_instance import PerInstance
from feedline_plugins.formats.skeleton import SKELETONS
from support import RENDERERS, example, smooth_image

RNG = feedline.Rng()


def scene(boxes, points, part=0, renderer="opencv", pixels=None, **fields):
    return example(
        renderer,
        row={"part": part, "image_size": (32, 24)},
        image=feedline.Image(smooth_image(100, 140) if pixels is None else pixels),
        boxes=feedline.Boxes(np.float32(boxes).reshape(-1, 4)),
        keypoints=feedline.Keypoints(np.float32(points), pairs=()),
        **fields,
    )


def instance(box, points=((0, 0, 0),), **options):
    return PerInstance()(scene([box], [points], **options), RNG)


def test_rows_are_the_instances_with_enough_keypoints():
    boxes, points = [(0, 0, 9, 9), (10, 0, 19, 9), (20, 0, 29, 9)], [[(1, 1, 2)], [(11, 1, 0)], [(21, 1, 1)]]
    step = PerInstance(min_keypoints=1, others=True)
    assert int(step.rows(scene(boxes, points))) == 2
    assert int(PerInstance().rows(scene([], np.zeros((0, 1, 3))))) == 0
    first, second = (step(scene(boxes, points, part), RNG) for part in range(2))
    assert second["boxes"].numpy().tolist() == [20, 0, 29, 9]
    assert second["other_keypoints"][:, 0, 0].numpy().tolist() == [1, 11]
    assert [int(row.counts["dropped_instances"]) for row in (first, second)] == [1, 0]


def test_a_crop_keeps_each_instance_with_its_own_labels():
    masks = np.zeros((2, 128, 128), np.uint8)
    masks[0, :4, :4] = masks[1, 40:80, 40:80] = 1
    fields = {"classes": feedline.Classes([11, 33], ("instances",)), "masks": feedline.Masks(masks)}
    both = scene(
        [(0, 0, 4, 4), (40, 40, 80, 80)], [[(2, 2, 2)], [(50, 50, 2)]], pixels=smooth_image(128, 128), **fields
    )
    cropped = both.warp([[1, 0, -32], [0, 1, -32]], (64, 64))
    assert int(PerInstance().rows(cropped)) == 1
    row = PerInstance()(cropped, RNG)
    assert (int(row["classes"]), *row["boxes"].numpy(), *row["keypoints"][0].numpy()) == (33, 8, 8, 48, 48, 18, 18, 2)
    np.testing.assert_array_equal(row["masks"], masks[1, 32:96, 32:96])


def test_a_point_that_was_cut_off_stays_invisible_and_is_not_clamped():
    shifted = instance((0, 0, 9, 9), [(135, 50, 2), (100, 50, 2)]).warp([[1, 0, 10], [0, 1, 0]])
    points = Rotate(degrees=(30, 30))(shifted, RNG)["keypoints"].numpy()
    np.testing.assert_allclose(points[0], [70 + 75 * np.cos(np.pi / 6), 50 - 75 / 2, 0], atol=1e-3)
    assert points[1, 2] == 2


def test_the_tight_crop_cuts_off_what_lies_under_its_fill():
    row = CropInstance(mode="tight")(instance((10, 20, 58, 36), [(34, 28, 2), (34, 50, 2)]), RNG)
    np.testing.assert_allclose(row["keypoints"], [(12, 4, 2), (12, 15, 0)], atol=1e-4)
    assert row["image"][:8].numpy().all() and not row["image"][8:].numpy().any()


@pytest.mark.parametrize("step", [CropInstance(), CropInstance(mode="tight"), FrameInstance()], ids=repr)
@pytest.mark.parametrize("corner", [(50, 40), (140, 100)])
def test_an_empty_box_gives_a_finite_row(step, corner):
    row = step(instance(corner * 2, [(*corner, 2)]), RNG)
    assert row["image"].shape == (32, 24, 3) and row["image"].numpy().any()
    assert np.isfinite(row["keypoints"]).all()


@pytest.mark.parametrize("step", [CropInstance(), FrameInstance()], ids=["loose", "frame"])
def test_a_rotation_after_the_crop_shows_the_surroundings(step):
    turned = Rotate(degrees=(45, 45))(step(instance((55, 35, 85, 65)), RNG), RNG)
    assert turned["image"].numpy().all()


def test_the_frame_keeps_the_aspect_ratio_and_is_still_in_evaluation():
    step = FrameInstance(scale=(2, 3), shift=0.5, degrees=40)
    row = step.apply(instance((40, 40, 88, 52), [(40, 40, 2), (88, 52, 2)]), feedline.Rng(row=None))
    np.testing.assert_allclose(row["keypoints"], [(2.4, 13.6, 2), (21.6, 18.4, 2)], atol=1e-4)


def test_the_frame_turns_as_rotate_does():
    row = instance((40, 40, 88, 52), [(50, 45, 2)])
    turned = Rotate(degrees=(25, 25))(FrameInstance()(row, RNG), RNG)
    np.testing.assert_allclose(FrameInstance(degrees=(25, 25))(row, RNG)["keypoints"], turned["keypoints"], atol=1e-4)


@pytest.mark.parametrize("renderer", RENDERERS)
@pytest.mark.parametrize("seed", range(4))
def test_a_keypoint_stays_on_its_pixels(renderer, seed):
    y, x = np.mgrid[:100, :140] + 0.5
    spot = np.repeat(250 * np.exp(-((x - 66) ** 2 + (y - 47) ** 2) / 18)[..., None], 3, -1).astype(np.uint8)
    step = FrameInstance(scale=(0.7, 1.3), shift=0.1, degrees=90)
    row = step(instance((55, 35, 85, 65), [(66, 47, 2)], pixels=spot, renderer=renderer), feedline.Rng(seed))
    light = row["image"].numpy()[..., 0]
    centroid = [np.average(axis + 0.5, weights=light) for axis in np.mgrid[:32, :24][::-1]]
    np.testing.assert_allclose(row["keypoints"][0, :2], centroid, atol=0.1)


@pytest.mark.parametrize(
    ("upper_p", "unlabelled", "box"),
    [
        (1, [], (9, 8, 21, 32)),
        (0, [], (20.5, 31, 26.5, 43)),
        (0, [13, 14, 15, 16], (9, 8, 21, 32)),  # too few of the legs
        (1, range(9), (0, 0, 90, 90)),  # too few in all
    ],
)
def test_half_body(upper_p, unlabelled, box):
    points = np.float32([(10 + part, 10 + 2 * part, 0 if part in unlabelled else 2) for part in range(17)])
    row = instance((0, 0, 90, 90)).set(keypoints=SKELETONS["coco"].keypoints(points, axes=("keypoints",)))
    np.testing.assert_allclose(HalfBody(upper_p=upper_p)(row, RNG)["boxes"], box, atol=1e-4)


def test_steps_say_what_they_need():
    with pytest.raises(feedline.ConfigError, match="after `per_instance`"):
        CropInstance()(scene([(0, 0, 9, 9)], [[(1, 1, 2)]]), RNG)
    with pytest.raises(feedline.ConfigError, match="lower: must list"):
        HalfBody()(instance((0, 0, 9, 9)), RNG)

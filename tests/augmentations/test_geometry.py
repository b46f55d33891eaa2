"""Geometric steps: every label stays on its object."""

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.plugin.build import build_chain
from support import RENDERERS, changed, example, smooth_image

both = pytest.mark.parametrize("renderer", RENDERERS)
GEOMETRIC = ["rotate", "shear_x", "shear_y", "shift_x", "shift_y"]
STEPS = [
    {"flip": {"p": 1, "direction": "vertical"}},
    {"quarter_turn": {}},
    {"rotate": {"degrees": 180, "boxes": "ellipse"}},
    {"affine": {"degrees": 40, "scale": [0.7, 1.3], "shear_x": 0.3, "shear_y": 0.3, "shift_x": 0.1, "shift_y": 0.1}},
    {"perspective": {"amount": 0.25}},
    {"random_crop": {"size": [90, 100]}},
    {"iou_crop": {"min_overlap": [1], "overlap": "coverage"}},
    {"zoom_out": {"scale": [1, 2], "pixels": [9, 9], "ratio": 1}},
    {"rescale": {"max_pixels": [9000, 20000]}},
    {"randaugment": {"operations": GEOMETRIC}},
    {"trivial_augment": {"operations": GEOMETRIC}},
    {"one_of": {"steps": {"rotate": {}, "iou_crop": {"keep": 1}, "quarter_turn": {}}}},
    {"some_of": {"steps": {"perspective": {}, "zoom_out": {"scale": [1, 2]}, "flip": {}}}},
    {"self_concat": {"p": 1}},
    {"mosaic": {"size": [200, 260], "scale": [0.4, 0.5], "center": [0.45, 0.55]}},
]


def marked(renderer="opencv", x=52, y=44, row=None):
    """A red disc on green, with its box, mask and centre."""
    rows, columns = np.mgrid[:80, :120] + 0.5
    disc = ((columns - x) ** 2 + (rows - y) ** 2 <= 64).astype(np.uint8)
    return example(
        renderer,
        row=row,
        image=feedline.Image(np.stack([disc * 255, 255 - disc * 255, disc * 0], -1)),
        boxes=feedline.Boxes(np.float32([[x - 8, y - 8, x + 8, y + 8]])),
        masks=feedline.Masks(disc[None]),
        points=feedline.Keypoints(np.float32([[[x, y, 2]]]), pairs=()),
    )


@both
@pytest.mark.parametrize("steps", STEPS, ids=lambda steps: next(iter(steps)))
def test_a_marker_stays_under_its_box_mask_and_keypoint(renderer, steps):
    for seed in range(4):
        start = marked(renderer, row={"partner": lambda *_: marked(renderer, 70, 30)})
        end = changed(start, steps, seed).settle().render()
        red, masks = end["image"].numpy()[..., 0] > 127, end["masks"].numpy() > 0
        assert len(masks) == {"mosaic": 4, "self_concat": 2}.get(next(iter(steps)), 1)
        assert (red & masks.any(0)).sum() > 0.85 * (red | masks.any(0)).sum()
        for mask, box, (point,) in zip(masks, end["boxes"].numpy(), end["points"].numpy(), strict=True):
            y, x = np.nonzero(mask & red)
            np.testing.assert_allclose(box, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=2.1)
            np.testing.assert_allclose(point, [x.mean() + 0.5, y.mean() + 0.5, 2], atol=0.8)


@pytest.mark.parametrize("turns", range(4))
def test_quarter_turns_are_exact(turns):
    end = changed(example(image=feedline.Image(smooth_image())), {"quarter_turn": {"turns": [turns]}})
    np.testing.assert_array_equal(end["image"], np.rot90(smooth_image(), turns))


@pytest.mark.parametrize(("rule", "side"), [("corners", 16 * 2**0.5), ("ellipse", 16), ("mask", 16)])
def test_each_rule_for_a_rotated_box(rule, side):
    box = changed(marked(), {"rotate": {"degrees": [45, 45], "boxes": rule}})["boxes"][0].numpy()
    np.testing.assert_allclose(box[2:] - box[:2], side, atol=1 if rule == "mask" else 0.01)


def test_an_empty_mask_leaves_its_box_and_a_mask_out_of_sight_takes_it_along():
    masks = np.zeros((2, 80, 120), np.uint8)
    masks[1, :3, :3] = 1
    start = (
        marked()
        .without("points")
        .set(boxes=np.float32([[0, 0, 60, 40]] * 2), masks=masks, ids=feedline.Field([7, 8], ("instances",)))
    )
    assert changed(start, {"rotate": {"degrees": [45, 45]}}).settle()["ids"].numpy().tolist() == [7]


def test_the_ssd_crop_meets_its_threshold_or_leaves_the_picture_whole():
    start = example(image=feedline.Image(smooth_image(80, 120)), boxes=feedline.Boxes([[30.0, 20, 90, 70]]))
    for seed in range(10):
        end = changed(start, {"iou_crop": {"min_overlap": [0.5]}}, seed)
        shared = np.prod(end["boxes"][0, 2:] - end["boxes"][0, :2])
        assert shared / (3000 + np.prod(end.size) - shared) >= 0.5
    assert changed(start, {"iou_crop": {"min_overlap": [1]}})["image"].shape == (80, 120, 3)
    assert changed(start.take("instances", tf.zeros([0], tf.int32)), {"iou_crop": {}})["image"].shape != (80, 120, 3)


def test_small_and_hidden_instances_are_dropped_from_every_field():
    boxes = feedline.Boxes(np.float32([[10, 10, 30, 30], [10, 10, 11, 30], [55, 10, 90, 30]]))
    start = example(image=feedline.Image(smooth_image()), boxes=boxes, ids=feedline.Field([1, 2, 3], ("instances",)))
    end = changed(start.warp(np.eye(3), (60, 60)), {"filter_boxes": {"min_visible": 0.2}})
    assert end["ids"].numpy().tolist() == [1] and end.counts["dropped_instances"] == 2


def test_a_crop_takes_its_left_from_x_and_its_top_from_y():
    ramp = np.arange(300, dtype=np.uint8).reshape(10, 10, 3)
    start = example(image=feedline.Image(ramp), boxes=feedline.Boxes([[4.0, 2, 6, 3]]))
    end = build_chain(feedline.Augmentation, {"random_crop": {"size": [8, 4]}})["random_crop"].evaluate(start)
    np.testing.assert_array_equal(end["image"], ramp[1:9, 3:7])
    np.testing.assert_allclose(end["boxes"], [[1, 1, 3, 2]])


@both
def test_a_crop_and_resize_samples_like_a_plain_resize(renderer):
    ramp = np.arange(25, dtype=np.uint8).reshape(5, 5, 1) * 8
    steps = example(renderer, image=feedline.Image(np.tile(ramp, 3))).warp([[1, 0, -1], [0, 1, -1]], (2, 2))
    result = changed(steps, {"resize": {"size": [4, 4]}})["image"].numpy()[..., 0]
    np.testing.assert_array_equal(result, tf.image.resize(ramp, (10, 10))[2:6, 2:6, 0])
    np.testing.assert_array_equal(result[1:3, 1:3], tf.image.resize(ramp[1:3, 1:3], (4, 4))[1:3, 1:3, 0])


@both
def test_the_instance_that_a_crop_leaves_keeps_its_own_mask_and_keypoint(renderer):
    masks = np.zeros((2, 128, 128), np.uint8)
    masks[0, :4, :4] = masks[1, 40:80, 40:80] = 1
    start = example(
        renderer,
        image=feedline.Image(smooth_image(128, 128)),
        boxes=feedline.Boxes(np.float32([[0, 0, 4, 4], [40, 40, 80, 80]])),
        classes=feedline.Classes([11, 33], ("instances",)),
        masks=feedline.Masks(masks),
        points=feedline.Keypoints(np.float32([[[2, 2, 2]], [[50, 50, 2]]])),
    )
    end = start.warp([[1, 0, -32], [0, 1, -32]], (64, 64)).settle()
    assert [end[name].numpy().tolist() for name in ("classes", "boxes", "points")] == [
        [33],
        [[8, 8, 48, 48]],
        [[[18, 18, 2]]],
    ]
    np.testing.assert_array_equal(end["masks"], masks[1:, 32:96, 32:96])


@both
def test_a_rotated_mask_holds_only_its_own_values(renderer):
    checker = (np.indices((32, 32)).sum(0) % 2 * 9).astype(np.uint8)
    start = example(renderer, image=feedline.Image(smooth_image(32, 32)), masks=feedline.Masks(checker, ()))
    assert np.unique(changed(start, {"rotate": {"degrees": [33, 33]}})["masks"]).tolist() == [0, 9]


def test_a_keypoint_shifted_out_stays_invisible_when_it_is_turned_back_in():
    end = changed(
        marked(x=110, y=40),
        {"affine": {"shift_x": [0.1, 0.1]}, "back": {"name": "affine", "scale": [0.5, 0.5], "degrees": [90, 90]}},
    )
    np.testing.assert_allclose(end["points"][0, 0], [60, 9, 0], atol=1e-3)

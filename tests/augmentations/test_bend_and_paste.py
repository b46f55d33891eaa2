"""`elastic`, `lens` and `copy_paste`."""

import numpy as np
import pytest

import feedline
from support import changed, example

PLACES = np.dstack(np.mgrid[:60, :90][::-1]).astype(np.float32) + 0.5


@pytest.mark.parametrize("step", [{"elastic": {"amount": 0.095, "wavelength": 1}}, {"lens": {"amount": 0.25}}])
def test_points_go_where_their_pixels_do(step):
    points = np.pad(PLACES[12:50:6, 15:80:10].reshape(1, -1, 2), [(0, 0), (0, 0), (0, 1)], constant_values=2)
    start = example(places=feedline.Raster(PLACES), keypoints=feedline.Keypoints(points))
    farthest = 0
    for seed in range(3):
        made = changed(start, step, seed)
        moved = made["keypoints"].numpy()[0, :, :2]
        x, y = moved.astype(int).T
        np.testing.assert_allclose(made["places"].numpy()[y, x] + moved % 1 - 0.5, points[0, :, :2], atol=0.3)
        farthest = max(farthest, np.abs(moved - points[0, :, :2]).max())
    assert 1 < farthest < 5.7


def test_a_barrel_follows_its_formula():
    made = changed(example(places=feedline.Raster(PLACES)), {"lens": {"amount": [0.2, 0.2]}})["places"].numpy()
    offsets = PLACES - [45, 30]
    wanted = offsets / (1 - 0.2 * (offsets**2).sum(-1, keepdims=True) / (45**2 + 30**2)) + [45, 30]
    np.testing.assert_allclose(made[8:-8, 10:-10], wanted[8:-8, 10:-10], atol=0.05)
    assert not made[0, 0].any()


@pytest.mark.parametrize("step", [{"elastic": {"amount": 0.1}}, {"lens": {"amount": [0, 0.3]}}])
def test_a_bend_that_could_fold_is_refused(step):
    with pytest.raises(feedline.ConfigError, match="amount"):
        changed(example(places=feedline.Raster(PLACES)), step)


def scene(level, boxes, crowds=(), partner=None):
    masks = np.zeros((len(boxes), 60, 90), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = 1
    return example(
        row={"partner": lambda *_: partner},
        image=feedline.Image(np.full((60, 90, 3), level, np.uint8)),
        masks=feedline.Masks(masks),
        boxes=feedline.Boxes(np.float32(boxes).reshape(-1, 4)),
        is_crowd=feedline.Field(np.isin(np.arange(len(boxes)), crowds), ("instances",)),
    )


def test_pasted_instances_cover_shrink_and_drop_others():
    other = scene(200, [(20, 0, 50, 40), (60, 40, 80, 50)], crowds=[1])
    made = changed(
        scene(10, [(10, 10, 30, 30), (25, 5, 35, 15), (60, 40, 70, 60)], partner=other), {"copy_paste": {"chance": 1}}
    )
    wanted = scene(10, [(10, 10, 20, 30), (60, 40, 70, 60), (20, 0, 50, 40)])
    for name in "boxes", "masks":
        np.testing.assert_array_equal(made[name], wanted[name])
    np.testing.assert_array_equal(made["image"][..., 0], 10 + 190 * wanted["masks"][2])
    assert made.counts["dropped_instances"] == 1


@pytest.mark.parametrize(("own", "theirs"), [(0, 0), (0, 1), (1, 0)])
def test_pasting_without_instances(own, theirs):
    box = [(20, 0, 50, 40)]
    made = changed(scene(10, box * own, partner=scene(200, box * theirs)), {"copy_paste": {"chance": 1}})
    assert made["boxes"].numpy().tolist() == [[20, 0, 50, 40]] * (own + theirs)
    assert (made["image"].numpy() == 200).sum() == 3600 * theirs

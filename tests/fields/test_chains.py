"""Chains of geometric and mixing steps, on a scene in which every kind of field marks the same rectangle."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import feedline
from feedline_plugins.fields.class_map import ClassMap
from feedline_plugins.fields.flow import Flow
from feedline_plugins.fields.oriented_boxes import OrientedBoxes
from support import RENDERERS, changed, example

SIZE = 64, 96
PLACES = np.dstack(np.indices(SIZE)[::-1]).astype(np.float32) + 0.5
GROUND, OBJECT, IGNORED = 3, 200, 255
MATRICES = {
    "flip": {"p": 1},
    "quarter_turn": {},
    "rotate": {"degrees": 40},
    "affine": {"shear_x": 0.2, "shift_x": 0.1},
    "perspective": {},
    "random_crop": {"size": [56, 72]},
    "scale_jitter": {"scale": [0.8, 1.2]},
    "zoom_out": {"scale": [1, 1.4]},
}
RENDERING = {
    "elastic": {},
    "lens": {},
    "mosaic": {"scale": [0.7, 1], "min_visible": 0},
    "cutmix": {"min_visible": 0},
    "copy_paste": {"chance": 1},
    "self_concat": {"p": 1},
}
STEPS = MATRICES | RENDERING


def scene(renderer, number):
    """`first` and `second` are two frames that show a ramp, which `flow` moves."""
    left, top = 20 + 9 * number, 12 + 5 * number
    inside = np.zeros(SIZE, np.uint8)
    inside[top : top + 22, left : left + 30] = 1
    x, y = left + 15, top + 11
    picture = np.dstack([inside, (np.abs(PLACES - [x, y]) < 2).all(-1), inside]).astype(np.uint8) * 255
    ramp, flow = PLACES + 1000 * number + 100, np.float32([3, -2]) + 0.04 * PLACES
    return example(
        renderer,
        {"fill": (0, 0, 0)},
        {"image_size": SIZE},
        image=feedline.Image(picture),
        clip=feedline.Image(np.stack([picture, picture]), ("time",)),
        masks=feedline.Masks(inside[None]),
        boxes=feedline.Boxes(np.float32([[left, top, left + 30, top + 22]])),
        oriented_boxes=OrientedBoxes(np.float32([[x, y, 30, 22, 0]])),
        keypoints=feedline.Keypoints(np.float32([[[x, y, 2]]]), pairs=()),
        class_map=ClassMap(np.where(inside, OBJECT, GROUND).astype(np.uint8)),
        bands=feedline.Raster(np.dstack([inside.astype(np.uint16) * 60000 + 1] * 5)),
        first=feedline.Raster(ramp, pad_value=np.nan),
        second=feedline.Raster(ramp + (PLACES - np.float32([3, -2])) / 1.04 - PLACES, pad_value=np.nan),
        flow=Flow(flow),
    )


def through(names, renderer, seed):
    """As in a pipeline, partners pass through the steps before the one that draws them."""
    if not names:
        return scene(renderer, seed % 4)

    def partner(rng, gate, sibling):
        return through(names[:-1], renderer, int(rng.uniform(0, 1e6)))

    start = through(names[:-1], renderer, seed)
    return changed(replace(start, row=replace(start.row, partner=partner)), {names[-1]: STEPS[names[-1]]}, seed)


def beyond_one_pixel(pixels, others):
    return np.argwhere(pixels & ~cv2.dilate(others.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool))


def assert_rasters_mark_the_paint(made, paint):
    masks = made["masks"].any(0)
    for name, marked in {
        "masks": masks,
        "class_map": made["class_map"] == OBJECT,
        "bands": made["bands"][..., 4] > 3e4,
    }.items():
        assert not len(beyond_one_pixel(marked, paint > 0)) and not len(beyond_one_pixel(paint > 250, marked)), name
    assert set(np.unique(made["class_map"])) <= {GROUND, OBJECT, IGNORED}
    assert np.abs(made["clip"].astype(int) - made["image"]).max() <= 2


def assert_boxes_hold_the_paint(made, paint, tight):
    """After a render, a box can only be drawn around what it was, and not around the object."""
    left, top, right, bottom = made["boxes"].T
    upright = np.column_stack([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0 * left])
    for name, boxes in {"boxes": upright, "oriented_boxes": made["oriented_boxes"]}.items():
        margins = {}  # for each box and pixel, how far the pixel's centre lies inside of each side
        for level in 0, 250:
            points = np.argwhere(paint > level)[:, ::-1] + 0.5
            (x, y), angles = np.moveaxis(points - boxes[:, None, :2], -1, 0), boxes[:, 4:]
            along = np.dstack([x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)])
            margins[level] = np.dstack([boxes[:, None, 2:4] / 2 - along, boxes[:, None, 2:4] / 2 + along])
        assert (margins[250].min(-1) > -0.5).any(0).all(), name
        if tight and margins[250].size:
            assert margins[0].min(1).max() < 1.5, name  # a pixel's centre lies half a pixel from its edge


def assert_keypoints_lie_on_their_dots(made):
    for x, y, visibility in made["keypoints"][:, 0]:
        if visibility:
            near = made["image"][max(int(y) - 1, 0) : int(y) + 2, max(int(x) - 1, 0) : int(x) + 2, 1]
            assert near.max() > 64


def assert_flow_maps_the_first_frame_onto_the_second(made):
    ends = np.dstack(np.indices(made["flow"].shape[:2])[::-1]).astype(np.float32) + made["flow"]
    whole = np.nan_to_num(ends, nan=-9).round().astype(int)
    known = ((whole >= 0) & (whole < ends.shape[1::-1])).all(-1)
    errors = np.abs(made["second"][whole[known][:, 1], whole[known][:, 0]] - made["first"][known]).max(-1)
    errors = errors[np.isfinite(errors)] / np.nanmedian(np.linalg.norm(np.diff(made["first"], axis=0), axis=-1))
    # In pixels of the canvas. Rounding the ends costs half a pixel, and later steps blur the seams of a mix.
    assert len(errors) > 200 and np.mean(errors < 1.5) > 0.9 and np.median(errors) < 0.75


@pytest.mark.slow
@pytest.mark.parametrize("renderer", RENDERERS)
@settings(max_examples=16, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(names=st.lists(st.sampled_from(list(STEPS)), min_size=2, max_size=3, unique=True), seed=st.integers(0, 999))
def test_every_kind_follows_a_painted_marker(renderer, names, seed):
    end = through(names, renderer, seed).settle().render()
    made = {name: end[name].numpy() for name in end.fields}
    paint = made["image"][..., 0]
    assert_rasters_mark_the_paint(made, paint)
    assert_boxes_hold_the_paint(made, paint, tight=not RENDERING.keys() & names)
    assert_keypoints_lie_on_their_dots(made)
    assert_flow_maps_the_first_frame_onto_the_second(made)

"""Random chains of geometric steps: labels follow pixels, and fusing changes nothing."""

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline
from feedline_plugins.augmentations.geometry.flip import Flip
from feedline_plugins.augmentations.geometry.resize import Resize, ScaleJitter
from feedline_plugins.augmentations.geometry.rotate import Rotate
from support import RENDERERS, example, smooth_image

sizes = st.tuples(st.integers(70, 110), st.integers(70, 110))
steps = st.one_of(
    st.builds(Flip, p=st.sampled_from([0.5, 1.0])),
    st.builds(Resize, size=sizes, mode=st.sampled_from(["stretch", "letterbox"])),
    st.builds(ScaleJitter, scale=st.just((0.8, 1.5)), size=sizes, p=st.sampled_from([0.7, 1.0])),
    st.builds(Rotate, degrees=st.sampled_from([20.0, 180.0]), p=st.sampled_from([0.7, 1.0])),
)
chains = given(chain=st.lists(steps, min_size=1, max_size=4), seed=st.integers(0, 10**6))
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
both = pytest.mark.parametrize("renderer", RENDERERS)


def run(start, chain, seed, between=lambda example: example):
    for number, step in enumerate(chain):
        start = between(step.apply(start, feedline.Rng(seed).fork(str(number))))
    return start


def interior(mask, margin):
    kernel = np.ones((2 * margin + 1,) * 2, np.uint8)
    return cv2.erode(mask.astype(np.uint8), kernel, borderValue=0) > 0


@both
@quick
@chains
def test_a_marker_stays_under_its_labels(renderer, chain, seed):
    x, y = np.random.default_rng(seed).integers([35, 25], [85, 55])
    pixels = np.full((80, 120, 3), (0, 255, 0), np.uint8)
    pixels[y - 4 : y + 4, x - 4 : x + 4, 0] = 255
    start = example(
        renderer,
        image=feedline.Image(pixels),
        boxes=feedline.Boxes(np.float32([[x - 4, y - 4, x + 4, y + 4]])),
        masks=feedline.Masks(pixels[None, ..., 0] // 255),
        points=feedline.Keypoints(np.float32([[[x, y, 2]]]), pairs=()),
    )
    end = run(start, chain, seed)
    image, box, point = end["image"].numpy(), end["boxes"][0].numpy(), end["points"][0, 0].numpy()
    uncut = end.fields["boxes"].uncut()[0].numpy()
    rows, columns = np.nonzero(image[..., 0] > 127)
    assert (columns + 0.5 > box[0] - 1).all() and (columns + 0.5 < box[2] + 1).all()
    assert (rows + 0.5 > box[1] - 1).all() and (rows + 0.5 < box[3] + 1).all()
    if np.allclose(box, uncut, atol=1e-2):
        grid = np.stack(np.meshgrid(np.arange(image.shape[1]), np.arange(image.shape[0])), -1) + 0.5
        for weights in image[..., 0], end["masks"][0].numpy():
            assert np.abs(np.average(grid.reshape(-1, 2), 0, weights.ravel()) - point[:2]).max() < 1
        assert point[2] == 2


@both
@quick
@chains
def test_the_fused_result_equals_the_one_made_step_by_step(renderer, chain, seed):
    start = example(renderer, image=feedline.Image(smooth_image(80, 120, seed)))
    fused = run(start, chain, seed)["image"].numpy()
    stepwise = run(start, chain, seed, lambda each: example(renderer, image=feedline.Image(each["image"])))
    difference = np.abs(fused.astype(int) - stepwise["image"].numpy()).max(-1)
    shown = fused.any(-1)
    assert difference[interior(shown, 5)].max(initial=0) <= 2
    assert difference[interior(~shown, 5)].max(initial=0) == 0


@both
@quick
@chains
def test_what_a_crop_removed_stays_removed(renderer, chain, seed):
    pixels = np.full((80, 120, 3), (255, 0, 0), np.uint8)
    pixels[19:61, 29:91] = (0, 255, 0)  # the crop, and the one pixel around it that interpolation reads
    start = example(
        renderer,
        image=feedline.Image(pixels),
        boxes=feedline.Boxes(np.float32([[2, 30, 28, 50]])),
        points=feedline.Keypoints(np.float32([[[25, 40, 2]]]), pairs=()),
    )
    padded = start.warp([[1, 0, -30], [0, 1, -20]], (40, 60)).warp([[1, 0, 30], [0, 1, 20]], (80, 120))
    end = run(padded, chain, seed)
    assert end["image"].numpy()[..., 0].max() == 0
    assert end["points"][0, 0, 2] == 0
    assert end.settle()["boxes"].shape == (0, 4)
    assert end.settle().counts["dropped_instances"] == 1


@quick
@given(chain=st.lists(steps, min_size=1, max_size=3), seed=st.integers(0, 10**6), side=st.sampled_from([45, 301]))
def test_the_renderers_agree(chain, seed, side):
    pixels = np.random.default_rng(seed).integers(0, 256, (side, side + 30, 3), np.uint8)
    fields = {"image": feedline.Image(pixels), "masks": feedline.Masks(pixels[None, ..., 0])}
    first, second = (run(example(name, {"fill": (9, 8, 7)}, **fields), chain, seed) for name in RENDERERS)
    exact = int(cv2.__version__[0]) >= 5  # OpenCV 4 samples on a grid of 1/32 pixel
    assert np.abs(first["image"].numpy().astype(int) - second["image"].numpy()).max() <= (2 if exact else 9)
    assert (first["masks"].numpy() != second["masks"].numpy()).mean() < (0.002 if exact else 0.02)


@quick
@chains
def test_a_cut_box_equals_an_independent_polygon_intersection(chain, seed):
    box = np.float32([10, 5, 100, 50])
    start = example(image=feedline.Image(smooth_image(80, 120)), boxes=feedline.Boxes(box[None]))
    polygon, earlier = box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2), np.eye(3)

    def follow(each):
        nonlocal polygon, earlier
        matrix, (height, width) = np.float64(each.canvas.transform.matrix), map(int, each.size)
        if polygon is not None:
            moved = cv2.perspectiveTransform(polygon.reshape(1, -1, 2), matrix @ np.linalg.inv(earlier))[0]
            canvas = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
            polygon = cv2.intersectConvexConvex(moved, canvas + np.float32([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 200)[
                1
            ]
        earlier = matrix
        return each

    boxes = run(start, chain, seed, follow).settle()["boxes"].numpy()
    if polygon is None:
        assert len(boxes) == 0
    else:
        corners = polygon.reshape(-1, 2)
        np.testing.assert_allclose(boxes[0], [*corners.min(0), *corners.max(0)], atol=0.3)


def test_opposite_rotations_do_not_inflate_a_box():
    start = example(image=feedline.Image(smooth_image(80, 120)), boxes=feedline.Boxes([[50.0, 30, 70, 45]]))
    end = run(start, [Rotate(degrees=(30, 30)), Rotate(degrees=(-30, -30))], 0)
    np.testing.assert_allclose(end["boxes"], [[50, 30, 70, 45]], atol=1e-3)


@both
@pytest.mark.parametrize("size", [(37, 140), (90, 50)])
@pytest.mark.parametrize(
    ("sampling", "options"),
    [("half_pixel", {"half_pixel_centers": True}), ("tf1", {}), ("aligned_corners", {"align_corners": True})],
)
def test_each_sampling_rule_equals_tensorflows(renderer, size, sampling, options):
    pixels = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
    start = example(renderer, {"sampling": sampling}, image=feedline.Image(pixels))
    expected = tf.raw_ops.ResizeBilinear(images=pixels[None, :, ::-1], size=size, **options)[0]
    resized = run(start, [Flip(p=1), Resize(size=size)], 0)["image"].numpy()
    assert np.abs(resized - expected.numpy()).max() <= (1 if cv2.__version__ >= "5" else 8)


@both
def test_shrinking_averages_unless_told_not_to(renderer):
    stripes = np.zeros((30, 90, 3), np.uint8)
    stripes[:, ::3] = 240
    for antialias, level in (True, 80), (False, 0):
        start = example(renderer, {"antialias": antialias}, image=feedline.Image(stripes))
        assert np.abs(run(start, [Resize(size=(10, 30))], 0)["image"].numpy().astype(int) - level).max() <= 1

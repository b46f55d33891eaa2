import numpy as np
import PIL.Image
import pytest

import feedline
import support
from feedline_plugins.augmentations.geometry.resized_crop import CenterCrop, RandomResizedCrop


def picture(height, width, renderer="opencv"):
    return support.example(renderer, image=feedline.Image(support.smooth_image(height, width)))


def source_window(example):
    height, width = example.size
    corners = np.linalg.solve(example.canvas.transform.matrix, [[0, width], [0, height], [1, 1]])
    return corners[:2].T.ravel()


@pytest.mark.parametrize("renderer", support.RENDERERS)
def test_center_crop_equals_a_resize_and_a_slice(renderer):
    found = CenterCrop(size=(56, 56)).apply(picture(80, 120, renderer), feedline.Rng())["image"]
    resized = np.array(PIL.Image.fromarray(support.smooth_image(80, 120)).resize((96, 64), PIL.Image.BILINEAR))
    np.testing.assert_allclose(found, resized[4:60, 20:76], atol=2)


def test_random_windows_lie_inside_and_within_their_ranges():
    crop = RandomResizedCrop(scale=(0.1, 0.4), ratio=(1, 2), size=(20, 30))
    windows = np.array([source_window(crop.apply(picture(200, 300), feedline.Rng(seed))) for seed in range(60)])
    width, height = (windows[:, 2:] - windows[:, :2]).T
    assert (windows > -1e-3).all() and (windows[:, 2:] < [300.001, 200.001]).all()
    assert np.percentile(width * height / 60000, [0, 100]) == pytest.approx([0.1, 0.4], abs=0.03)
    assert np.percentile(width / height, [0, 100]) == pytest.approx([1, 2], abs=0.1)


@pytest.mark.parametrize(("size", "sides"), [((9, 900), (12, 9)), ((900, 9), (9, 12)), ((1, 1), (1, 1))])
def test_where_no_draw_fits_the_window_is_the_largest_allowed(size, sides):
    window = source_window(RandomResizedCrop(size=(8, 8)).apply(picture(*size), feedline.Rng()))
    np.testing.assert_allclose(window[2:] - window[:2], sides, atol=1e-3)


def test_evaluation_takes_the_centre():
    cropped = RandomResizedCrop(size=(56, 56)).apply(picture(80, 120), feedline.Rng(row=None))
    np.testing.assert_allclose(source_window(cropped), [25, 5, 95, 75], atol=1e-3)

"""`pixels.filter` against Pillow."""

import numpy as np
import PIL.Image
import pytest

import feedline
from feedline.config.settings import Pixels
from support import RENDERERS, changed, encoded, example

pytestmark = pytest.mark.parametrize("renderer", RENDERERS)
NOISE = np.random.default_rng(0).integers(0, 256, (90, 133, 3), np.uint8)


def pillows(pixels, size, filter="bicubic", **options):
    return np.asarray(PIL.Image.fromarray(pixels).resize(size[::-1], PIL.Image.Resampling[filter.upper()], **options))


def made(renderer, steps, filter="bicubic", image=None):
    start = example(renderer, {"filter": filter, "fill": (9, 8, 7)}, image=image or feedline.Image(NOISE))
    return changed(start, steps)["image"].numpy().astype(int)


def assert_close(made, expected):
    assert np.abs(made - expected).max() <= 2 and np.abs(made - expected).mean() < 0.1


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(61, 100), (17, 40), (200, 150), (1, 1)])
def test_a_resize_equals_pillows(renderer, filter, size):
    steps = {"flip": {"p": 1}, "resize": {"size": size}}
    assert_close(made(renderer, steps, filter), pillows(NOISE[:, ::-1], size, filter))


@pytest.mark.parametrize("channels", [1, 4])
def test_no_channel_is_taken_for_alpha(renderer, channels):
    pixels = np.tile(NOISE, 2)[..., :channels]
    result = made(renderer, {"resize": {"size": (40, 50)}}, image=feedline.Image(pixels, channels=channels))
    assert_close(result, np.stack([pillows(plane, (40, 50)) for plane in pixels.transpose(2, 0, 1)], -1))


def test_a_rounded_center_crop_equals_a_resize_and_then_a_crop(renderer):
    file = encoded(NOISE, "JPEG")
    decoded = example(image=feedline.Image(file))["image"].numpy()
    result = made(renderer, {"center_crop": {"size": (28, 28), "rounded": True}}, image=feedline.Image(file))
    assert_close(result, pillows(decoded, (32, 47))[2:30, 10:38])  # 32 × 133 / 90 is 47.3, and 9.5 rounds to even


def test_a_letterbox_is_filled(renderer):
    result = made(renderer, {"resize": {"size": (50, 50), "mode": "letterbox"}})
    assert_close(result[:34], pillows(NOISE, (34, 50)))
    assert (result[34:] == (9, 8, 7)).all()


def test_a_right_angle_is_filtered_and_any_other_turn_follows_the_fast_rule(renderer):
    turned = example(renderer, {"filter": "bicubic"}, image=feedline.Image(NOISE))
    turned = turned.warp([[0, 2 / 3, 0], [-70 / 133, 0, 70]], (70, 60))["image"].numpy().astype(int)
    assert_close(turned, np.rot90(pillows(NOISE, (60, 70))))
    steps = {"rotate": {"degrees": (20, 20)}, "resize": {"size": (30, 40)}}
    np.testing.assert_array_equal(made(renderer, steps), made(renderer, steps, "fast"))


def test_a_border_in_the_middle_of_a_pixel_is_painted(renderer):
    start = example(renderer, {"filter": "bicubic"}, image=feedline.Image(np.full((20, 30, 3), 200, np.uint8)))
    result = start.warp([[0.5, 0, 2.5], [0, 0.5, 1.5]], (16, 20))["image"].numpy()
    assert (result[1:12, 2:18] == 200).all() and np.count_nonzero(result[..., 0]) == 11 * 16


def test_a_shift_along_x_leaves_the_top_row_as_pillow_makes_it(renderer):
    start = example(renderer, {"filter": "bicubic"}, image=feedline.Image(NOISE))
    result = start.warp([[0.5, 0, 0.4], [0, 0.5, 0]], (45, 60))["image"].numpy().astype(int)
    assert_close(result[:, 3:], pillows(NOISE, (45, 57), box=(5.2, 0, 119.2, 90)))


def test_options_that_contradict_a_filter_are_refused(renderer):
    for options in {"antialias": False}, {"sampling": "tf1"}:
        with pytest.raises(feedline.ConfigError, match=f"pixels.{next(iter(options))}"):
            Pixels(filter="bicubic", **options)

"""Colour and noise steps against Pillow and NumPy, eagerly and in a graph."""

import colorsys
import io

import cv2
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
from PIL import ImageEnhance, ImageOps

import feedline
from feedline.render.color import Linear
from support import RENDERERS, changed, encoded, example, smooth_image

PIXELS = (smooth_image(40, 56) * 0.8 + np.random.default_rng(0).integers(0, 40, (40, 56, 3))).astype(np.uint8)
PHOTO = PIL.Image.fromarray(PIXELS)
VALUES = PIXELS.astype(float)
both = pytest.mark.parametrize("renderer", RENDERERS)


def picture(steps, renderer="opencv", pixels=PIXELS, seed=0):
    return changed(example(renderer, image=feedline.Image(encoded(pixels))), steps, seed)["image"].numpy().astype(int)


def recompressed(quality):
    return PIL.Image.open(io.BytesIO(encoded(PIXELS, "JPEG", quality=quality)))


REFERENCES = [
    ("brightness", {"factor": [1.4, 1.4]}, ImageEnhance.Brightness(PHOTO).enhance(1.4), 1),
    ("brightness", {"factor": [1, 1], "shift": [-70, -70]}, VALUES - 70, 0),
    ("contrast", {"factor": [1.6, 1.6]}, (VALUES - 127.5) * 1.6 + 127.5, 0.51),
    ("contrast", {"factor": [0.4, 0.4], "center": "mean"}, ImageEnhance.Contrast(PHOTO).enhance(0.4), 1),
    ("contrast", {"factor": [2, 2], "center": "channel_mean"}, 2 * VALUES - VALUES.mean((0, 1)), 0.51),
    ("saturation", {"factor": [1.7, 1.7]}, ImageEnhance.Color(PHOTO).enhance(1.7), 1),
    ("hue", {"degrees": [120, 120]}, PIXELS[..., [2, 0, 1]], 0),
    ("grey", {"p": 1}, PHOTO.convert("L").convert("RGB"), 1),
    ("channel_order", {"order": "gbr"}, PIXELS[..., [1, 2, 0]], 0),
    ("gamma", {"power": [2, 2]}, VALUES**2 / 255, 0.51),
    ("posterize", {"bits": [3, 3]}, ImageOps.posterize(PHOTO, 3), 0),
    ("solarize", {"threshold": [100, 100]}, ImageOps.solarize(PHOTO, 100), 0),
    ("equalize", {"p": 1}, ImageOps.equalize(PHOTO), 0),
    ("autocontrast", {"p": 1}, ImageOps.autocontrast(PHOTO), 1),
    ("autocontrast", {"p": 1, "cutoff": 0.04}, ImageOps.autocontrast(PHOTO, 4), 1),
    ("blur", {"sigma": [1.5, 1.5]}, cv2.GaussianBlur(VALUES, (11, 11), 1.5, borderType=cv2.BORDER_REPLICATE), 0.51),
    ("sharpness", {"factor": [2, 2]}, ImageEnhance.Sharpness(PHOTO).enhance(2), 1),
    ("jpeg_quality", {"quality": [30, 30]}, recompressed(30), 1),
]


@both
@pytest.mark.parametrize(("name", "options", "reference", "tolerance"), REFERENCES, ids=[row[0] for row in REFERENCES])
def test_a_step_matches_its_reference(renderer, name, options, reference, tolerance):
    difference = np.abs(picture({name: options}, renderer) - np.clip(np.asarray(reference), 0, 255))
    if name == "sharpness":  # Pillow leaves the border alone
        difference = difference[1:-1, 1:-1]
    assert difference.max() <= tolerance
    assert difference.mean() < 1


NEUTRAL = {
    "brightness": {"factor": [1, 1], "per_channel": True},
    "contrast": {"factor": [1, 1], "center": "mean"},
    "saturation": {"factor": [1, 1]},
    "hue": {"degrees": 0},
    "channel_order": {"order": "rgb"},
    "gamma": {"power": [1, 1]},
    "posterize": {"bits": [8, 8]},
    "solarize": {"threshold": [256, 256]},
    "blur": {"sigma": [0, 0]},
    "sharpness": {"factor": [1, 1]},
    "noise": {"stddev": [0, 0]},
}


@both
@pytest.mark.parametrize("name", NEUTRAL)
def test_a_neutral_setting_changes_nothing(renderer, name):
    np.testing.assert_array_equal(picture({name: NEUTRAL[name]}, renderer), PIXELS)


@pytest.mark.parametrize("name", ["grey", "equalize", "autocontrast"])
def test_a_step_without_a_strength_leaves_its_fixed_points_alone(name):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (2, 256, 3)).copy()
    for pixels in ramp[:1], np.full_like(ramp, 77):
        np.testing.assert_array_equal(picture({name: {"p": 1}}, pixels=pixels), pixels)


def test_hue_is_near_a_shift_in_hsv():
    before, after = (
        np.array([colorsys.rgb_to_hsv(*pixel) for pixel in each.reshape(-1, 3) / 255])
        for each in (PIXELS, picture({"hue": {"degrees": [25, 25]}}))
    )
    shift = ((after[:, 0] - before[:, 0]) * 360)[before[:, 1] > 0.3] % 360
    assert np.abs(shift - 25).max() < 4


@both
def test_hsv_is_exact_on_greys_and_where_its_fit_finds_the_highest_channel(renderer):
    pixels = np.uint8([[[114] * 3, [0] * 3, [120, 117, 106], [150, 135, 80]]])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels[0].astype(float)]
    wanted = [[colorsys.hsv_to_rgb(hue, 0.4 * saturation, 1.3 * value) for hue, saturation, value in hsv]]
    step = {"degrees": 0, "saturation": [0.4, 0.4], "value": [1.3, 1.3]}
    np.testing.assert_allclose(picture({"hsv": step}, renderer, pixels), wanted, atol=0.51)
    turn = {"degrees": [120, 120], "saturation": [1, 1], "value": [1, 1]}
    np.testing.assert_array_equal(picture({"hsv": turn}, renderer), PIXELS[..., [2, 0, 1]])


def test_noise_has_the_stated_spread_and_place():
    flat = np.full((60, 90, 3), 102, np.uint8)
    noise = picture({"noise": {"stddev": [10, 10]}}, pixels=flat) - 102
    assert abs(noise.mean()) < 0.3 and noise.std() == pytest.approx(10, abs=0.3)
    noise = picture({"noise": {"stddev": [10, 10], "relative": True, "per_channel": False}}, pixels=flat) - 102
    assert noise.std() == pytest.approx(4, abs=0.2) and not np.ptp(noise, axis=-1).any()
    rows, columns, _ = np.nonzero(picture({"noise": {"stddev": [40, 40], "patch": [12, 12]}}, pixels=flat) != 102)
    assert 5 <= np.ptp(rows) < 12 and 5 <= np.ptp(columns) < 12


@both
@pytest.mark.parametrize("steps", [{"equalize": {"p": 1}}, {"contrast": {"center": "mean"}}, {"solarize": {}}], ids=str)
def test_fill_is_neither_counted_nor_recoloured(renderer, steps):
    padded = example(renderer, {"fill": (250, 1, 2)}, image=feedline.Image(PIXELS)).warp(np.eye(3), (60, 70))
    result = changed(padded, steps)["image"].numpy()
    assert np.abs(result[:40, :56] - picture(steps)).max() <= 1
    assert (result[40:] == (250, 1, 2)).all() and (result[:, 56:] == (250, 1, 2)).all()


@both
@pytest.mark.slow
def test_steps_left_to_chance_give_the_same_in_a_graph(renderer):
    steps = {name: {"p": 0.5} for name in sorted({*NEUTRAL, *(row[0] for row in REFERENCES)})}

    def run(file, seed):
        return changed(example(renderer, image=feedline.Image(file)), steps, seed)["image"]

    traced = tf.function(run, autograph=False)
    for seed in tf.range(4, dtype=tf.int64):
        file = tf.constant(encoded(PIXELS))
        assert np.abs(traced(file, seed).numpy().astype(int) - run(file, seed).numpy()).mean() < 0.5


@pytest.mark.parametrize(("direction", "low", "high"), [("both", -1, 1), ("outward", 0, 1), ("inward", -1, 0)])
def test_box_jitter_stays_within_its_limits(direction, low, high):
    boxes = np.tile(np.float32([10, 10, 40, 20]), (300, 1))
    start = example(image=feedline.Image(PIXELS), boxes=feedline.Boxes(boxes))
    jittered = changed(start, {"jitter_boxes": {"amount": 0.1, "pixels": 1, "direction": direction}})["boxes"]
    growth = (jittered.numpy() - boxes) * [-1, -1, 1, 1] / [4, 2, 4, 2]
    np.testing.assert_allclose([growth.min(0), growth.max(0)], [[low] * 4, [high] * 4], atol=0.06)
    wild = changed(start, {"jitter_boxes": {"amount": 9, "direction": direction}})["boxes"].numpy()
    assert (wild[:, :2] >= 0).all() and (wild[:, 2:] <= [56, 40]).all() and (wild[:, 2:] > wild[:, :2]).all()


@both
@pytest.mark.parametrize(("factor", "rows"), [(0.5, 40), (3.0, 80)])
def test_a_matrix_that_never_clamps_is_applied_to_the_smaller_side(renderer, factor, rows, monkeypatch):
    enlarge, seen = {"resize": {"size": [80, 112]}}, []
    owner, name = (cv2, "transform") if renderer == "opencv" else (Linear, "apply")
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: seen.append(len(given[owner is Linear])) or original(*given))
    result = picture({**enlarge, "brightness": {"factor": [factor, factor]}}, renderer)
    assert seen == [rows]
    assert np.abs(result - np.minimum(picture(enlarge, renderer) * factor, 255)).max() <= 1.5


def test_erasing_paints_the_stated_area():
    flat = np.full((60, 90, 3), 9, np.uint8)
    erased = picture({"erase": {"area": [0.1, 0.1], "ratio": [2.4, 2.4], "value": 200}}, pixels=flat)
    rows, columns = np.nonzero(erased[..., 0] == 200)
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1, (erased != 9).sum()) == (15, 36, 15 * 36 * 3)
    np.testing.assert_array_equal(picture({"erase": {"count": [0, 0], "value": "noise"}}), PIXELS)


@both
def test_erasing_takes_a_colour(renderer):
    erased = picture({"erase": {"value": [1, 2, 250]}}, renderer)
    assert np.unique(erased[(erased != PIXELS).any(-1)], axis=0).tolist() == [[1, 2, 250]]


@pytest.mark.parametrize(
    ("operation", "references"),
    [
        ("identity", [PIXELS]),
        ("posterize", [ImageOps.posterize(PHOTO, 6)]),
        ("solarize", [ImageOps.solarize(PHOTO, 128)]),
        ("equalize", [ImageOps.equalize(PHOTO)]),
        ("contrast", [ImageEnhance.Contrast(PHOTO).enhance(factor) for factor in (0.55, 1.45)]),
    ],
)
def test_randaugment_at_half_strength(operation, references):
    result = picture({"randaugment": {"count": 1, "magnitude": 15, "operations": [operation]}})
    assert min(np.abs(result - np.asarray(each)).max() for each in references) <= 1

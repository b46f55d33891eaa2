"""Decoding only what a warp reads gives the pixels of the whole decode."""

import io

import cv2
import numpy as np
import PIL.Image
import pytest

import feedline
from feedline.render.decode.png import pixels_at
from support import RENDERERS, encoded, example, smooth_image

both = pytest.mark.parametrize("renderer", RENDERERS)
NOISE = np.random.default_rng(0).integers(0, 256, (90, 133, 3), np.uint8)
FILES = {
    "4:4:4": encoded(NOISE, "JPEG", subsampling=0),
    "4:2:2": encoded(NOISE, "JPEG", subsampling=1),
    "4:2:0": encoded(NOISE, "JPEG", subsampling=2),
    "4:1:1": cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x411111])[1].tobytes(),
    "progressive": encoded(NOISE, "JPEG", progressive=True),
    "restarts": cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_RST_INTERVAL, 3])[1].tobytes(),
    "grey": encoded(NOISE[..., 0], "JPEG"),
    "a trailer": encoded(NOISE, "JPEG") + b"from a phone",
}


@pytest.fixture(autouse=True)
def windows_however_small(monkeypatch):
    monkeypatch.setattr("feedline.render.decode.reader._OVERHEAD", 0)


def pillows(file):
    return np.asarray(PIL.Image.open(io.BytesIO(file)).convert("RGB"))


def cropped(renderer, file, left, top, size, **pixels):
    start = example(renderer, pixels, image=feedline.Image(file))
    return start.warp([[1, 0, -left], [0, 1, -top]], size)["image"].numpy()


@both
@pytest.mark.parametrize("kind", FILES)
def test_a_window_equals_that_part_of_pillows_picture(renderer, kind):
    random, whole = np.random.default_rng(1), pillows(FILES[kind])
    for _ in range(12):
        (top, bottom), (left, right) = (np.sort(random.choice(side + 1, 2, replace=False)) for side in whole.shape[:2])
        made = cropped(renderer, FILES[kind], left, top, (bottom - top, right - left))
        np.testing.assert_array_equal(made, whole[top:bottom, left:right])


@both
@pytest.mark.parametrize("kept", [-2, 4000])
@pytest.mark.parametrize("top", [0, 80, 500])
def test_a_cut_file_fails_wherever_the_window_lies(renderer, kept, top):
    with pytest.raises(feedline.RecordError, match="cannot be decoded"):
        cropped(renderer, FILES["4:4:4"][:kept], 0, top, (8, 8))


@both
def test_damage_below_the_window_has_the_same_outcome_as_damage_in_it(renderer):
    file, outcomes = FILES["4:4:4"][:6000] + b"\xff\xd8" + FILES["4:4:4"][6002:], set()
    for top in 0, 82:
        try:
            outcomes.add(cropped(renderer, file, 0, top, (8, 8)).shape)
        except feedline.RecordError:
            outcomes.add("fault")
    assert len(outcomes) == 1


def test_a_progressive_file_that_lacks_scans_is_the_same_with_a_cache():
    file = FILES["progressive"][: FILES["progressive"].index(b"\xff\xda") + 250] + b"\xff\xd9"  # within the first scan
    np.testing.assert_array_equal(*(cropped("opencv", file, 50, 30, (20, 20), cache_gb=room) for room in (0, 0.1)))


@pytest.fixture(scope="module")
def large():
    return encoded(cv2.resize(smooth_image(301, 407) // 2 + cv2.resize(NOISE, (407, 301)) // 2, (1221, 903)), "JPEG")


@pytest.mark.parametrize(("across", "down"), [(2, 2), (3, 3), (4, 8), (12, 6), (8, 8)])
def test_a_large_photo_that_the_decoder_shrinks_stays_near_its_block_means(large, across, down):
    size, matrix = (40, 60), [[1 / across, 0, -30], [0, 1 / down, -50]]
    part = pillows(large)[50 * down : 90 * down, 30 * across : 90 * across]
    means = part.reshape(40, down, 60, across, 3).mean((1, 3))
    options = [("opencv", {}), ("graph", {}), ("opencv", {"cache_gb": 0.1})]
    first, second, cached = (
        example(*each, image=feedline.Image(large)).warp(matrix, size)["image"].numpy() for each in options
    )
    assert np.abs(first - means).mean() < 1
    assert np.abs(first.astype(int) - second).max() <= 1
    np.testing.assert_array_equal(first, cached)


@both
def test_draft_averages_over_powers_of_two(renderer):
    start = example(renderer, {"filter": "draft"}, image=feedline.Image(NOISE[:84, :120]))
    quarter = NOISE[:84, :120].reshape(21, 4, 30, 4, 3).mean((1, 3))
    made = start.warp([[1 / 6, 0, 0], [0, 1 / 6, 0]], (14, 20))["image"].numpy()
    assert np.abs(made - cv2.resize(quarter, (20, 14))).max() <= (1.5 if cv2.__version__ >= "5" else 8)


def test_single_pixels_of_a_mask_are_those_of_the_whole_or_are_left_to_the_decoder():
    mask, places = NOISE[..., 0], np.random.default_rng(0).integers(0, 90 * 133, 500)
    file = cv2.imencode(".png", mask)[1].tobytes()
    np.testing.assert_array_equal(pixels_at(file, places), mask.take(places))
    for other in encoded(smooth_image(90, 133)[..., 0]), file[:-1], file[:900] + b"flaw" + file[904:]:
        assert pixels_at(other, places) is None

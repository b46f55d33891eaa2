import numpy as np
import pytest

import feedline
from field_support import flipped, read
from support import RENDERERS, changed, encoded, example, rows, smooth_image, write_records

FRAMES = [smooth_image(12, 20, seed) for seed in range(6)]
CLIP = {"clip": {"kind": "image", "axis": "time"}, "when": {"type": "int64", "axis": "time"}}
STEREO = {"left": {"kind": "image", "twin": "right"}, "right": {"kind": "image"}}
PAIR = {"left": encoded(FRAMES[0]), "right": encoded(FRAMES[1])}


def clip(renderer="opencv", files=None):
    return read({"clip": files or list(map(encoded, FRAMES)), "when": np.arange(6)}, CLIP, renderer)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_each_frame_comes_out_as_a_single_picture_would(renderer):
    steps = {"random_crop": {"size": [8, 9]}, "hue": {}, "blur": {}, "rotate": {}, "brightness": {}}
    made = changed(clip(renderer), {"sample_frames": {"count": 2, "stride": 3}, **steps})
    assert np.diff(made["when"]) == 3
    for frame, number in zip(made["clip"], made["when"], strict=True):
        np.testing.assert_array_equal(frame, changed(example(renderer, x=feedline.Image(FRAMES[number])), steps)["x"])


@pytest.mark.parametrize(
    ("options", "starts", "middle", "repeated"),
    [
        ({"count": 2, "stride": 3}, {0, 1, 2}, [1, 4], 0),
        ({"count": 3, "stride": "spread"}, {0, 1}, [1, 3, 5], 0),
        ({"count": 5, "stride": 2}, {0}, [0, 2, 4, 5, 5], 1),
    ],
)
def test_which_frames_are_sampled(options, starts, middle, repeated):
    step, start = feedline.build_plugin(feedline.Augmentation, options, "sample_frames"), clip()
    assert {int(step.apply(start, feedline.Rng(seed))["when"][0]) for seed in range(20)} == starts
    made = step.evaluate(start)
    assert made["when"].numpy().tolist() == middle and made.counts["repeated_frames"] == repeated


def test_a_frame_of_another_size_is_the_records_fault():
    with pytest.raises(feedline.RecordError, match="5 × 20 pixels, where the first is 12 × 20"):
        clip(files=[encoded(frame[: 5 if number else 12]) for number, frame in enumerate(FRAMES)])["clip"]


@pytest.mark.slow
@pytest.mark.parametrize("renderer", RENDERERS)
def test_clips_of_any_length_are_mixed_only_after_their_frames_are_sampled(renderer, tmp_path):
    records = [
        {"clip": [encoded(np.full((12, 20, 3), 10 * n + t, np.uint8)) for t in range(n)], "when": np.arange(n)}
        for n in (2, 3)
    ]
    config = {"data": {"files": write_records(tmp_path / "a.tfrecord", records)}, "renderer": renderer, "batch_size": 8}
    fields = CLIP | {"when": CLIP["when"] | {"bookkeeping": True}}
    config |= {"format": {"name": "example", "fields": fields}, "image_size": [12, 20]}
    mixing = {"cutmix": {"p": 0.8}, "resize": {}}
    with pytest.raises(feedline.ConfigError, match=r"augment.cutmix: the field 'clip'.*sample_frames"):
        feedline.Pipeline(config | {"augment": mixing})
    made = rows(feedline.Pipeline(config | {"augment": {"sample_frames": {"count": 2}, **mixing}}), 1)["clip"]
    assert made.shape == (8, 2, 12, 20, 3) and (made[:, 1] - made[:, 0] == 1).all()
    assert any(len(np.unique(each[0] // 10)) == 2 for each in made)


def test_a_stereo_pair_swaps_its_views_when_left_and_right_change_places():
    start = read(PAIR, STEREO)
    half_turn = start.warp(np.float32([[-1, 0, 20], [0, -1, 12]]))
    upside_down = changed(start, {"flip": {"p": 1, "direction": "vertical"}})
    for made, order, axes in (flipped(start), (1, 0), 1), (half_turn, (1, 0), (0, 1)), (upside_down, (0, 1), 0):
        np.testing.assert_array_equal([made["left"], made["right"]], [np.flip(FRAMES[n], axes) for n in order])
    by_chance = [changed(start, {"flip": {}}, seed)["left"].numpy().tobytes() for seed in range(8)]
    assert set(by_chance) == {FRAMES[0].tobytes(), FRAMES[1][:, ::-1].tobytes()}


def test_a_label_of_one_camera_needs_a_twin():
    depths = {name: encoded(FRAMES[number][..., 0]) for number, name in enumerate(["near", "far"], 2)}
    with pytest.raises(feedline.ConfigError, match="'near' belongs to one and has no `twin`"):
        flipped(read(PAIR | depths, STEREO | {"near": {"kind": "raster"}}))
    made = flipped(read(PAIR | depths, STEREO | {"near": {"kind": "raster", "twin": "far"}, "far": {"kind": "raster"}}))
    np.testing.assert_array_equal(made["near"], FRAMES[3][:, ::-1, :1])

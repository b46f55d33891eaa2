"""The experiment `segmentation` on DeepLab's records: the format, the crop and the score."""

import numpy as np
import pytest

import feedline
from feedline_plugins.fields.class_map import ClassMap
from support import changed, encoded, example, smooth_image, write_records

IDS = np.kron([[0, 2, 2], [1, 3, 255]], np.ones((8, 8))).astype(np.uint8)


def load(tmp_path, maps, *overrides):
    photo = encoded(smooth_image(16, 24))
    records = [{"image/encoded": photo, "image/segmentation/class/encoded": encoded(ids)} for ids in maps]
    files = write_records(tmp_path / "a.tfrecord", records)
    return feedline.load("segmentation", [f"data.files={files}", "mode=eval", "image_size=[48,48]", *overrides])


def test_ids_are_remapped_and_checked_and_fill_is_ignored(tmp_path):
    options = "format.names=[void,a,b,c]", "format.remap={0:255,2:0,3:0}"
    pipe = load(tmp_path, [IDS, IDS // 2, IDS[:8]], *options)
    found, wanted = pipe.example(0).field("class_map"), np.full((48, 48), 255)
    wanted[:32] = np.kron([[255, 0, 0], [1, 0, 255]], np.ones((16, 16)))
    np.testing.assert_array_equal(found.value, wanted)
    assert (found.names, found.count) == ({0: "b", 1: "a"}, 2)
    for row, problem in (1, "the id 127"), (2, r"are \[8, 24\], but the image's are \[16, 24\]"):
        with pytest.raises(feedline.RecordError, match=problem):
            pipe.example(row)


@pytest.mark.slow
def test_mean_iou_counts_source_pixels_that_are_not_ignored(tmp_path):
    pipe = load(tmp_path, [IDS, IDS * 0], "format.num_classes=6", "batch_size=3")
    # Class 1 is taken for 0, and what is ignored for 5. Class 0 then has 7 blocks of 8.
    table = np.arange(256)
    table[[1, 255]] = 0, 5
    scores = pipe.score(
        lambda _, labels: {"class_map": np.eye(6)[table[labels["class_map"]]]}, {"mean_iou": {"per_class": True}}
    )
    each = {"iou_0": 7 / 8, "iou_1": 0, "iou_2": 1, "iou_3": 1}
    assert scores == pytest.approx({"mean_iou": (7 / 8 + 2) / 4, "pixel_accuracy": 10 / 11, **each})


def test_the_crop_avoids_windows_of_one_class_or_of_ignored_pixels():
    def windows(ids, **options):
        start = example(
            image=feedline.Image(smooth_image(20, 120)), class_map=ClassMap(np.tile(np.uint8(ids), (20, 1)))
        )
        steps = {"flip": {}, "class_crop": {"scale": None, "size": [20, 20], "attempts": 100, **options}}
        return np.array([changed(start, steps, seed)["class_map"] for seed in range(8)])

    ids = np.repeat([255, 0, 1], [30, 70, 20])
    shares = (windows(ids) == 1).mean((1, 2))
    assert (abs(shares - 0.5) <= 0.3).all() and len(set(shares)) > 2
    assert 0 in (windows(ids, attempts=1) == 1).mean((1, 2))
    assert (windows(np.repeat([255, 4], [110, 10])) == 4).any((1, 2)).all()


@pytest.mark.slow
def test_inspect_knows_real_records(samples, command):
    status, text = command("inspect", samples / "deeplab")
    assert status == 0 and "feedline check experiment=segmentation" in text

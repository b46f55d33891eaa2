"""The commands that `convert` and `inspect` print must run."""

import re

import numpy as np
import pytest

import feedline
from importer_support import coco, kitti, printed_overrides, tree, xml
from support import encoded, rows, smooth_image

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
soundfile = pytest.importorskip("soundfile")
SIZES = [(9, 301), (120, 40), (64, 64)]


def dataset(kind, root, classes, rate):
    names, files = [f"class {number}" for number in range(classes)], {}
    for number, (height, width) in enumerate(SIZES):
        id, photo = (classes - 1 - number) % classes, encoded(smooth_image(height, width))
        if kind == "wav":
            (root / names[id]).mkdir(parents=True, exist_ok=True)
            soundfile.write(root / names[id] / f"{number}.flac", np.sin(np.arange(rate * height // 200) / 9) / 2, rate)
        files |= {
            "voc": {f"{number}.png": photo, f"{number}.xml": xml([1, 1, 8, 8], size=(width, height), name=names[id])},
            "yolo": {f"{number}.png": photo, f"{number}.txt": f"{id} .5 .5 .2 .4", "obj.names": "\n".join(names)},
            "folders": {f"{names[id]}/{number}.png": photo},
            "kitti": kitti(str(number)) | {f"image_2/{number}.png": photo},
            "wav": {},
        }.get(kind, {f"{number}.png": photo})
    if kind == "coco":
        images = [{"id": 7 + number, "file_name": f"{number}.png"} for number in range(len(SIZES))]
        categories = [{"id": 3 * id, "name": name} for id, name in enumerate(names)]
        files["a.json"] = coco({"bbox": [1, 1, 7, 7]}, category=0, images=images, categories=categories)
    return tree(root, files)


@pytest.mark.parametrize(
    ("kind", "classes", "rate"),
    [
        *[("coco", 300, 0), ("voc", 1, 0), ("yolo", 40, 0), ("folders", 1, 0), ("folders", 3, 0), ("images", 1, 0)],
        *[("kitti", 1, 0), ("wav", 1, 8000), ("wav", 2, 44100), ("wav", 3, 96000)],
    ],
)
def test_the_command_of_convert_gives_batches(command, tmp_path, kind, classes, rate):
    status, printed = command("convert", kind, dataset(kind, tmp_path / "in", classes, rate), "out")
    assert status == 0, printed
    pipe = feedline.load(None, [*printed_overrides(printed), "batch_size=3"])
    assert sorted(rows(pipe, 1)["record"]) == [0, 1, 2]


def test_audio_at_a_high_rate_needs_no_override(tmp_path):
    pipe = feedline.load("audio_classification", [f"data.files={dataset('wav', tmp_path, 2, 48000)}", "batch_size=3"])
    assert np.isfinite(rows(pipe, 1)["log_mel"]).all()


@pytest.mark.parametrize("name", ["datumaro/yolo/yolov8_pose", "ap10k", "esc10"])
def test_real_data_trains_in_place_with_the_command_of_inspect(command, samples, name):
    overrides = printed_overrides(command("inspect", samples / name)[1])
    status, printed = command("train", *overrides, "image_size=[32,32]", "batch_size=2", "train.steps=2")
    assert status == 0 and re.search(r"loss\D+\d", printed), printed

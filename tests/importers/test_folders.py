import cv2
import numpy as np
import PIL.Image
import pytest

import feedline
import support
from importer_support import converted, printed_overrides, tree


def write_images(root, levels):
    files = {name: support.encoded(np.full((30, 50, 3), level, np.uint8)) for name, level in levels.items()}
    tree(root, files)
    return files


def test_the_printed_command_gives_each_image_its_class(command, tmp_path):
    files = write_images(tmp_path / "in", {"train/a.JPG": 20, "train/more/b.png": 20, 'café "au lait"/a.png': 10})
    write_images(tmp_path / "in", {".ipynb_checkpoints/a.png": 0, "train/._a.JPG": 0, "train/Thumbs.db": 0})
    _, printed = command("convert", "folders", "in", "out")
    assert "left out (.db), such as Thumbs.db: 1" in printed
    records = converted(tmp_path / "out", "image/filename")
    assert {name: each["image/encoded"][0] for name, each in records.items()} == files
    options = ["mode=eval", "batch_size=3", "image_size=[16,24]", "~target.normalize"]
    pipe = feedline.load(None, [*printed_overrides(printed), *options])
    rows = support.rows(pipe)
    assert rows["image"].shape == (3, 16, 24, 3)
    assert (rows["image"] == 10 * rows["classes"][:, None, None, None]).all()
    assert pipe.fields["classes"].names == {1: 'café "au lait"', 2: "train"}


def test_a_label_map_keeps_the_ids_of_another_split(command, tmp_path):
    write_images(tmp_path, {"train/cat/a.png": 0, "train/dog/a.png": 0, "val/dog/a.png": 0, "odd/dogs/a.png": 0})
    command("convert", "folders", "train", "first")
    command("convert", "folders", "val", "second", "--label-map", "first/label_map.pbtxt")
    assert converted(tmp_path / "second", "image/filename")["dog/a.png"]["image/class/label"] == [2]
    status, printed = command("convert", "folders", "odd", "third", "--label-map", "first/label_map.pbtxt")
    assert status and "unknown class 'dogs'" in printed


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/a.png", "b.png"], "b.png lies in no class folder"),
        (["train/cat/a.png", "Val/cat/a.png"], "holds the splits train, val. Choose one with --split"),
        (["train/a.png", "Val/a.png"], "holds splits without class folders"),
        (["cat/a.txt"], "holds no images"),
    ],
)
def test_other_layouts_are_refused(command, tmp_path, names, message):
    write_images(tmp_path / "in", dict.fromkeys(names, 0))
    status, printed = command("convert", "folders", "in", "out")
    assert status and message in printed


def test_twelve_bit_pictures_are_refused_until_their_bits_are_stated(tmp_path):
    values, exif = np.random.default_rng(0).integers(0, 4096, (8, 16, 3), np.uint16), PIL.Image.Exif()
    exif[0x112] = 6
    sideways = support.encoded(np.zeros((16, 8), np.uint8), exif=exif)
    colors = cv2.imencode(".png", np.rot90(values)[..., ::-1])[1].tobytes()
    files = {
        "a/grey.png": support.encoded(values[..., 0]),
        "b/grey.tif": support.encoded(values[..., 0], "TIFF"),
        "c/colors.tif": cv2.imencode(".tif", values[..., ::-1])[1].tobytes(),
        "d/sideways.png": colors[:33] + sideways[33 : sideways.index(b"IDAT") - 4] + colors[33:],
    }
    config = [f"data.files={tree(tmp_path, files)}", "mode=eval", "batch_size=4", "augment=null", "target=null"]
    with pytest.raises(feedline.RecordError, match=r"nearly black.*pixels\.bits"):
        support.rows(feedline.load("classification", [*config, "padding=fit"]))
    rows = support.rows(feedline.load("classification", [*config, "padding=fit", "pixels.bits=12"]))
    wanted = np.stack([values[..., [0, 0, 0]]] * 2 + [values] * 2) / 4095 * 255
    assert np.array_equal(rows["image"][rows["classes"].argsort()], wanted.round())

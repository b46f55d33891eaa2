import shlex

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support


def write_images(root, levels):
    files = {}
    for name, level in levels.items():
        files[name] = support.encoded(np.full((30, 50, 3), level, np.uint8))
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(files[name])
    return files


def stored(folder):
    records = tf.data.TFRecordDataset(list(map(str, folder.glob("*.tfrecord")))).as_numpy_iterator()
    found = [tf.train.Example.FromString(record).features.feature for record in records]
    return {features["image/filename"].bytes_list.value[0].decode(): features for features in found}


def test_the_printed_command_gives_each_image_its_class(command, tmp_path):
    files = write_images(tmp_path / "in", {"train/a.JPG": 20, "train/more/b.png": 20, 'café "au lait"/a.png': 10})
    write_images(tmp_path / "in", {".ipynb_checkpoints/a.png": 0, "train/._a.JPG": 0, "train/Thumbs.db": 0})
    _, printed = command("convert", "folders", "in", "out")
    assert "left out (.db), such as Thumbs.db: 1" in printed
    assert {name: each["image/encoded"].bytes_list.value[0] for name, each in stored(tmp_path / "out").items()} == files
    options = ["mode=eval", "batch_size=3", "image_size=[16,24]", "~target.normalize"]
    pipe = feedline.load(None, [*shlex.split(printed.splitlines()[-1])[2:], *options])
    rows = support.rows(pipe)
    assert rows["image"].shape == (3, 16, 24, 3)
    assert (rows["image"] == 10 * rows["classes"][:, None, None, None]).all()
    assert pipe.fields["classes"].names == {1: 'café "au lait"', 2: "train"}


def test_a_label_map_keeps_the_ids_of_another_split(command, tmp_path):
    write_images(tmp_path, {"train/cat/a.png": 0, "train/dog/a.png": 0, "val/dog/a.png": 0, "odd/dogs/a.png": 0})
    command("convert", "folders", "train", "first")
    command("convert", "folders", "val", "second", "--label-map", "first/label_map.pbtxt")
    assert stored(tmp_path / "second")["dog/a.png"]["image/class/label"].int64_list.value == [2]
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

import re
import shlex

import numpy as np
import pytest

import feedline
from support import encoded, numbered, rows, smooth_image, write_records


@pytest.mark.slow
def test_detection_records_get_a_command_that_works(command, tmp_path):
    write_records(tmp_path / "my [data], é.tfrecord", numbered(3))
    status, printed = command("inspect", "my [data], é.tfrecord")
    assert status == 0 and "3 records in 1 file(s)" in printed
    assert re.search(r"image/object/class/label +int64 +3 +1 +1 to 3", printed)
    assert re.search(r"image/encoded +bytes +3 +1 +PNG", printed)
    assert "The format 'od_api' reads 9 of the 9 keys" in printed
    suggested = shlex.split(re.search("feedline (check .*)", printed)[1])
    assert "0 of 3 records are bad" in command(*suggested, "image_size=[32,32]")[1]


@pytest.mark.slow
def test_the_draft_for_an_unknown_layout_reads_the_records(command, tmp_path):
    records = [
        feedline.serialize(
            {
                "Photo": encoded(smooth_image()),
                "record": n,
                "a/ids": range(n + 1),
                "pose": np.ones(3),
                "note": "\x1b[2J",
            }
            | ({"rare": 1.5} if n else {}),
            {"steps": [[1.0, 2.0]] * (n + 2), "words": [["a"], ["b", "c"]]},
        )
        for n in range(3)
    ]
    status, printed = command("inspect", write_records(tmp_path / "a.tfrecord", records))
    assert status == 0 and "No installed format fits" in printed and "\x1b" not in printed
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/mine.yaml").write_text(printed[printed.index("# @package") :])
    found = rows(feedline.load("mine", ["hydra.searchpath=[conf]", "mode=eval", "batch_size=3"]))
    assert found["photo"].shape == (3, 224, 224, 3)
    assert found["stored_record"].tolist() == [0, 1, 2] and found["rare"].tolist() == [0, 1.5, 1.5]
    assert found["a_ids"][2, :3].tolist() == [0, 1, 2] and found["steps"][0, :2].tolist() == [[1, 2]] * 2


def test_records_without_image_bytes_say_what_to_set(command, samples):
    printed = command("inspect", samples / "voc_cvat/tfrecord_format", "--records", 4)[1]
    assert "The format 'od_api'" in printed and "data.image_dir" in printed


def test_records_that_are_no_examples_are_named(command, tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [b"\xff\xff"])
    assert command("inspect", path) == (
        1,
        f"1 records in 1 file(s), 0.0 MB, read as tfrecord.\n"
        f"feedline: {path} holds no readable tf.train.Example or SequenceExample, "
        "so it has no keys.\n",
    )


def test_an_experiment_file_without_its_first_line_says_so(command, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/mine.yaml").write_text("# mine\n# @package _global_\nbatch_size: 2\n")
    status, printed = command("check", "--config-dir", "conf", "experiment=mine")
    assert status == 1 and "very first line" in printed


@pytest.mark.slow
def test_imagenet_records_get_classification_with_their_splits(command, tmp_path):
    plain = {"image/encoded": encoded(smooth_image()), "image/filename": "a", "image/height": 60, "image/width": 90}
    plain |= {"image/class/label": 3, "image/class/text": "cat", "image/class/synset": "n01", "image/format": "PNG"}
    sides = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.5, "ymax": 0.5, "label": 3}
    boxed = plain | {f"image/object/bbox/{side}": [value] for side, value in sides.items()}
    for name in "train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001":
        write_records(tmp_path / name, [plain, boxed])
    printed = command("inspect", tmp_path)[1]
    assert re.findall("feedline check (.*)", printed) == [f"experiment=classification data.files={tmp_path}"]
    assert "Splits: train, validation." in printed or "Splits: validation, train." in printed


def test_records_of_another_layout_get_their_keys_and_the_experiment_that_fits(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", numbered(1))
    with pytest.raises(feedline.RecordError, match=r"'image_raw': .*keys are: image/encoded, .*`experiment=detection`"):
        feedline.load("luminoth", [f"data.files={path}", "padding=fixed", "image_size=[32,32]"])


def test_a_record_that_is_faulty_in_its_own_layout_is_sent_to_no_experiment(tmp_path):
    record = {key: value for key, value in numbered(1)[0].items() if key != "image/object/bbox/ymax"}
    with pytest.raises(feedline.RecordError, match=r"bbox/ymax.*Its keys are") as caught:
        feedline.load("detection", [f"data.files={write_records(tmp_path / 'a.tfrecord', [record])}"])
    assert "reads them" not in str(caught.value)

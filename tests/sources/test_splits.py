"""The splits that data states."""

import json

import pytest

import feedline
from feedline.sources.splits import Split, choose_split, splits_by_name
from support import index_of, write_records


@pytest.mark.parametrize(
    ("stated", "wanted", "training", "expected"),
    [
        ("", "auto", True, Split("all")),
        ("", "validation", False, Split("all", hashed=True)),
        ("train", "auto", False, Split("all")),
        ("train", "train", True, Split("all", hashed=True)),
        ("train val test", "auto", True, Split("train", opposite="val")),
        ("train val test", "auto", False, Split("val", opposite="train")),
        ("train val test", "train", False, Split("train", opposite="val")),
        ("train val test", "test", False, Split("test")),
        ("train valid", "val", False, Split("valid")),
        ("Training test", "validation", False, Split("test", opposite="Training")),
        ("train extra", "validation", False, Split("train", hashed=True)),
        ("train extra", "extra", True, Split("extra")),
        ("val test", "auto", False, Split("val")),
        ("train test", "all", True, Split("all")),
    ],
)
def test_the_chosen_split(stated, wanted, training, expected):
    assert choose_split(wanted, training, stated.split(), "data") == expected


@pytest.mark.parametrize(
    ("stated", "wanted", "training", "message"),
    [
        ("", "trian", True, "Did you mean 'train'"),
        ("train val", "test", False, "Choose from: all, auto, train, val, validation"),
        ("train extra", "auto", False, "has no validation split"),
        ("val test", "auto", True, "has no train split"),
    ],
)
def test_a_split_that_is_not_there_is_refused(stated, wanted, training, message):
    with pytest.raises(feedline.ConfigError, match=rf"^data\.split: .*{message}"):
        choose_split(wanted, training, stated.split(), "data")


def test_files_state_splits_by_their_names_or_folders():
    files = ["/train/data/train-0.x", "/train/data/pets_val.x", "/train/test/0.x", "/train/test/latest.x"]
    assert splits_by_name("/train", files) == {"train": files[:1], "validation": files[1:2], "test": files[2:]}
    for files, message in (["/d/train.x", "/d/more.x"], "belongs to none"), (["/d/a/train.x", "/d/b/train.x"], "both"):
        with pytest.raises(feedline.DataError, match=message):
            splits_by_name("/d", files)


def test_record_files_of_two_splits_are_read_as_released_with_a_warning(tmp_path, caplog):
    for name in "train-0", "train-1", "validation-0":
        write_records(tmp_path / f"{name}.tfrecord", [{"number": 1}])
    assert len(index_of(tmp_path / "train-*")) == 2 and not caplog.text
    assert len(index_of(tmp_path, split="auto")) == 3 and "look like different splits" in caplog.text


def test_training_and_validation_agree_on_the_number_of_classes():
    splits = {"train": [{"label": 1}], "test": [{"label": 4}]}
    config = {"format": {"name": "example", "fields": {"label": {"kind": "classes"}}}}
    assert feedline.Pipeline(config, source=splits).survey.class_count("label") == 5


@pytest.mark.slow
def test_train_validates_on_the_datas_own_split_unasked(command, tmp_path):
    import PIL.Image

    for split, count in ("train", 4), ("val", 2):
        for number in range(count):
            (folder := tmp_path / "pets" / split / ["cat", "dog"][number % 2]).mkdir(parents=True, exist_ok=True)
            PIL.Image.new("RGB", (40, 30), "teal").save(folder / f"{number}.png")
    small = ["experiment=classification", "image_size=[32,32]", "batch_size=2", "train.epochs=1"]
    status, printed = command("train", "data.files=pets", *small, "hydra.run.dir=run")
    assert status == 0 and "4 rows, 2 steps" in printed
    assert len(json.loads((tmp_path / "run/metrics.json").read_text())["val_loss"]) == 1


def test_a_hash_split_of_held_out_data_is_warned_of(caplog):
    assert choose_split("validation", False, ["val"], "pets") == Split("all", hashed=True)
    assert "pets has only the split 'val'" in caplog.text

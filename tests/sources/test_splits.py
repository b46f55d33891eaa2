"""The splits that data states."""

import json
from pathlib import Path

import pytest
import yaml

import feedline
from container_support import write_parquet
from feedline.config.settings import Data
from feedline.data.finding.splits import Split, choose_split, splits_by_name
from importer_support import all_of, index_under
from support import NUMBER_FORMAT, write_records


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
    assert choose_split(Data(split=wanted), training, stated.split(), "data") == expected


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
        choose_split(Data(split=wanted), training, stated.split(), "data")


def test_files_state_splits_by_their_names_or_folders():
    files = ["/train/data/train-0.x", "/train/data/pets_val.x", "/train/test/0.x", "/train/test/latest.x"]
    assert splits_by_name("/train", files) == {"train": files[:1], "validation": files[1:2], "test": files[2:]}
    for files, message in (["/d/train.x", "/d/more.x"], "belongs to none"), (["/d/a/train.x", "/d/b/train.x"], "both"):
        with pytest.raises(feedline.DataError, match=message):
            splits_by_name("/d", files)


def write_numbers(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(exist_ok=True)
        write_records(folder / name, [{"number": number}])


def numbers(*overrides):
    return [found["number"][0] for found in all_of(index_under(*overrides))]


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"], ""),
        (["test_rig_train0.record", "test_rig_train1.record", "test_rig_val.record"], "*.record"),
        (["train/a.tfrecord", "train/b.tfrecord", "val/a.tfrecord"], ""),
    ],
)
def test_the_names_of_record_files_state_splits(tmp_path, names, pattern):
    write_numbers(tmp_path, names)
    files = f"data.files={tmp_path / pattern}"
    assert [numbers(files, each) for each in ("mode=train", "mode=eval", "data.split=all")] == [[0, 1], [2], [0, 1, 2]]


@pytest.mark.parametrize("other", ["extra", "train_extra", "test_corrupted"])
def test_shards_of_another_name_are_a_split_of_their_own(tmp_path, other):
    names = [f"{stem}-00000-of-00001" for stem in ("train", "test", other)]
    assert list(splits_by_name("/d", [f"/d/{name}.parquet" for name in names])) == ["train", "test", other]
    write_numbers(tmp_path, names)
    assert [numbers(f"data.files={tmp_path}", f"data.split={name}") for name in ("train", "test", other)] == [
        [0],
        [1],
        [2],
    ]


def test_a_stored_run_keeps_the_longer_name_in_its_usual_split(tmp_path):
    pytest.importorskip("pyarrow")
    for number, stem in enumerate(["train", "train_extra", "test"]):
        write_parquet(tmp_path / f"{stem}-00000-of-00001.parquet", [number])
    assert [numbers(f"data.files={tmp_path}", f"data.earlier_rules={each}") for each in (False, True)] == [[0], [0, 1]]


def test_held_out_files_alone_are_all_read(tmp_path):
    write_numbers(tmp_path, ["test.record", "val.record"])
    assert numbers(f"data.files={tmp_path}", "mode=eval") == [0, 1]


def test_a_file_of_no_split_beside_a_held_out_one_is_refused(tmp_path):
    write_numbers(tmp_path, ["more.record", "train.record"])
    assert numbers(f"data.files={tmp_path}") == [0, 1]
    write_numbers(tmp_path, ["val.record"])
    with pytest.raises(feedline.DataError, match=r"more\.record states no split.*data\.split=all"):
        numbers(f"data.files={tmp_path}")


def test_a_stored_run_that_read_two_splits_as_one_keeps_its_rows(tmp_path):
    write_numbers(tmp_path, ["train.record", "val.record"])
    stored = yaml.safe_load((Path(__file__).parents[1] / "release/34e8267/run/config.yaml").read_text())
    stored |= {"format": NUMBER_FORMAT, "augment": None, "padding": None, "target": None}
    stored["data"] |= {"files": str(tmp_path), "split": "auto", "validation_fraction": 0.3}
    state = (pipe := feedline.Pipeline(stored)).state(0)["fingerprint"]
    assert pipe.rows == 2 and state["data.split"] == ["all", 0] and "2 records in 2 files" in state["data.files"]


@pytest.mark.parametrize("fraction", [0.1, 0.5])
def test_a_validation_fraction_without_effect_is_refused(tmp_path, fraction):
    write_numbers(tmp_path, ["train.record", "val.record"])
    given = f"data.validation_fraction={fraction}"
    for more in "data.split=auto", "data.split=train", "data.split=validation":
        with pytest.raises(feedline.ConfigError, match=r"^data\.validation_fraction: .* of its own"):
            index_under(f"data.files={tmp_path}", given, more)
    with pytest.raises(feedline.ConfigError, match=r"only with `data\.split=train`"):
        index_under(f"data.files={tmp_path}/train*", given)
    assert index_under(f"data.files={tmp_path}/train*", given, "data.split=train").split.hashed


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
    assert choose_split(Data(split="validation"), False, ["val"], "pets") == Split("all", hashed=True)
    assert "pets has only the split 'val'" in caplog.text

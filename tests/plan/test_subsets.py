"""Slices, a few records of each class, and folds."""

import json
from collections import Counter

import numpy as np
import pytest

import feedline
from feedline.adapters.runs.validation import held_out
from feedline.pipeline import plan_of
from importer_support import grey, tree

CLASSES, PATIENTS = np.repeat([0, 1, 2], [25, 15, 10]), np.random.default_rng(0).integers(0, 17, 50)
COLUMNS = {"classes": CLASSES, "patient": [f"p{each}" for each in PATIENTS]}


def pipeline(source=COLUMNS, mode="train", seed=0, **data):
    format = {"name": "example", "fields": {"classes": {"kind": "classes"}}}
    return feedline.Pipeline({"format": format, "mode": mode, "seed": seed, "data": data}, source=source)


def records(pipe):
    return plan_of(pipe).datasets[0].rows.records.tolist()


@pytest.mark.parametrize("group_by", [None, "patient"])
def test_five_folds_hold_out_each_record_once(group_by):
    folds = [records(pipeline(mode="eval", seed=fold, folds=5, fold=fold, group_by=group_by)) for fold in range(5)]
    assert sorted(record for fold in folds for record in fold) == [*range(50)]
    assert sorted(records(pipeline(folds=5, fold=2, group_by=group_by)) + folds[2]) == [*range(50)]
    if group_by:
        assert sum(len({*PATIENTS[fold]}) for fold in folds) == len({*PATIENTS}) and min(map(len, folds)) >= 7
    else:
        assert [np.bincount(CLASSES[fold]).tolist() for fold in folds] == [[5, 3, 2]] * 5


def test_a_group_stays_on_one_side_of_the_hash_split():
    sides = [
        records(pipeline(split=side, validation_fraction=0.4, group_by="patient")) for side in ("train", "validation")
    ]
    assert sum(map(len, sides)) == 50 and not {*PATIENTS[sides[0]]} & {*PATIENTS[sides[1]]}


@pytest.mark.parametrize("split", ["train[:10%]", "train[33%:-7]", "train[-25%:]+test[:1]", "train+test", "test[2:]"])
def test_slices_are_those_of_tensorflow_datasets(split):
    splits = pytest.importorskip("tensorflow_datasets").core.splits
    sizes = {"train": 50, "test": 10}
    source = {name: {"classes": 100 * (name == "test") + np.arange(size)} for name, size in sizes.items()}
    pipe = pipeline(source, "eval", split=split)
    found = [
        id
        for features, labels in pipe.dataset().as_numpy_iterator()
        for id in labels["classes"][features["record"] >= 0]
    ]
    if split == "train[33%:-7]":  # which TFDS does not take, since it mixes units
        return np.testing.assert_array_equal(found, range(16, 43))
    infos = {name: splits.SplitInfo(name, [size], 0) for name, size in sizes.items()}
    parts = splits.AbstractSplit.from_spec(split).to_absolute(infos)
    assert sorted(found) == sorted(
        id for part in parts for id in source[part.splitname]["classes"][part.from_ : part.to]
    )


def test_a_slice_of_train_stays_on_its_side_of_the_hash_split():
    train, half, validation, both = (
        records(pipeline(split=split, validation_fraction=0.3))
        for split in ("train", "train[:50%]", "validation", "train+validation")
    )
    assert half == train[: round(len(train) / 2)] and sorted(train + validation) == both == [*range(50)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    sizes = {"train/cat": 20, "train/dog": 10, "val/cat": 3, "val/dog": 2}
    return tree(
        tmp_path_factory.mktemp("pets"), {f"{k}/{n}.png": grey(n) for k, size in sizes.items() for n in range(size)}
    )


def classes(pipe):
    index = plan_of(pipe).datasets[0].index
    return Counter(index.locate(record)[0].split("/")[-2] for record in records(pipe))


@pytest.mark.parametrize(
    ("override", "trained", "validated"),
    [
        ("data.split=train[:10%]", (2, 1), (3, 2)),
        ("data.per_class=2", (2, 2), (3, 2)),
        ("data.folds=5", (16, 8), (4, 2)),
    ],
)
def test_class_folders_and_what_a_run_validates_on(folders, override, trained, validated):
    pipe = feedline.load("classification", [f"data.files={folders}", "image_size=[8,8]", override])
    assert [(each["cat"], each["dog"]) for each in map(classes, (pipe, held_out(pipe, None)))] == [trained, validated]


def test_check_shows_what_a_sampler_does_and_refuses_what_training_would(folders, command):
    options = "experiment=classification", f"data.files={folders}", "image_size=[8,8]"
    lines = [line.split() for line in command("check", *options, "sampler=balanced")[1].splitlines()]
    assert [line[:3] for line in lines[1:3]] == [["1", "cat", "23"], ["2", "dog", "12"]]
    assert [int(line[3]) for line in lines[1:3]] == pytest.approx([15, 15], abs=2)
    assert "only 2 classes" in command("check", *options, "sampler=classes_per_batch")[1]


def test_inspect_counts_the_classes_of_each_split(folders, command):
    lines = [line.split() for line in command("inspect", folders)[1].splitlines()]
    assert ["class", "name", "train", "val"] in lines and ["2", "dog", "10", "2"] in lines


@pytest.mark.slow
def test_a_run_on_a_fold_is_scored_on_that_fold_and_on_all_of_other_data(folders, command):
    options = "experiment=classification", f"data.files={folders}", "image_size=[8,8]", "train.steps=1"
    assert (
        command("train", *options, "data.split=train[:50%]", "data.folds=5", "data.fold=3", "hydra.run.dir=run")[0] == 0
    )
    assert json.load(open("run/metrics.json"))["val_accuracy"]  # noqa: SIM115
    assert "fold 3" in (said := command("evaluate", "run")[1]) and "3 rows" in said
    for same in "data.split=validation", f"data.files={folders}":
        assert command("evaluate", "run", same)[1] == said
    assert "5 rows" in command("evaluate", "run", "data.split=val")[1]
    assert command("check", *options, "data.folds=5")[0] == command("predict", "run", folders / "val")[0] == 0


def test_refusals(folders):
    for data, message in [
        ({"folds": 20, "group_by": "patient"}, "values of 'patient', so a fold is empty"),
        ({"folds": 3, "group_by": "classes"}, "all records of the class 0"),
        ({"folds": 3, "fold": 3}, "count from 0"),
        ({"folds": 3, "group_by": "patiant"}, "'patient'"),
        ({"group_by": "patient"}, "no effect"),
        ({"split": "train[:0]"}, "leaves none"),
        ({"split": "train[10%]"}, "Write it as"),
        ({"split": "train+validation", "folds": 2}, "no validation split"),
    ]:
        with pytest.raises(feedline.ConfigError, match=message):
            pipeline(**data)
    with pytest.raises(feedline.ConfigError, match="none of the 10 records of the class 'dog'"):
        feedline.load("classification", [f"data.files={folders}", "data.split=train[:4%]"])
    mix = [f"data.mix.{name}.files={folders}" for name in "ab"]
    with pytest.raises(feedline.ConfigError, match="folds of several datasets"):
        feedline.load("classification", [*mix, "data.folds=2", "data.group_by=classes"])
    with pytest.raises(feedline.ConfigError, match=r"data\.fold was 1"):
        pipeline(folds=5, fold=2).resume(pipeline(folds=5, fold=1).state(1))

"""Class ids mean one thing in all datasets of a mix."""

import pytest

import feedline
from support import detection, rows, small, write_records


@pytest.fixture(scope="module")
def mix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mix")
    for name, ids in {"a": (1, 2), "b": (5,)}.items():
        write_records(folder / f"{name}.tfrecord", [detection(classes=[id]) for id in ids])
    for name, text in {
        "cats": "item {id: 1 name: 'cat'} item {id: 2 name: 'dog'}",
        "owls": "item {id: 2 name: 'owl'}",
    }.items():
        (folder / name).write_text(text)
    return folder, [f"data.mix.{name}.files={folder}/{name}.tfrecord" for name in "ab"]


@pytest.mark.parametrize("names", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_targets_have_a_column_for_every_class_of_the_mix(mix, names):
    folder, entries = mix
    named = [f"data.mix.a.format={{name:od_api,label_map:{folder}/cats}}"] if names else []
    pipe = small("null", *entries, *named, "target.one_hot={}", "mode=eval")
    assert rows(pipe)["one_hot"][:3, 0].tolist() == [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 0, 1]]
    assert pipe.survey.class_count() == 5


def test_an_id_with_two_names_is_refused(mix):
    folder, entries = mix
    maps = [
        f"data.mix.{name}.format={{name:od_api,label_map:{folder}/{m}}}" for name, m in (("a", "cats"), ("b", "owls"))
    ]
    with pytest.raises(feedline.ConfigError, match=r"data\.mix\.b: calls the class 2 'owl', but 'a' calls it 'dog'"):
        small("null", *entries, *maps)


def test_a_validation_fraction_that_divides_no_dataset_is_refused():
    with pytest.raises(feedline.ConfigError, match=r"data\.validation_fraction: would have no effect"):
        feedline.load("detection", ["data.mix={a:{},b:{}}", "data.demo_records=2", "data.validation_fraction=0.5"])

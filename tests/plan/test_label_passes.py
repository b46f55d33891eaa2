"""A cached pass over the labels is never stale."""

from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.engine.run.passes import LabelPass
from support import NUMBER_FORMAT, detection, write_records

TABLES = []  # which must outlive their trace


@dataclass(frozen=True)
class Above(feedline.Augmentation):
    lowest: int = 0
    python: bool = False

    def __call__(self, example, rng):
        return example

    def rows(self, example):
        if not self.python:
            return tf.cast(example["number"] >= self.lowest, tf.int32)
        kept = tf.numpy_function(lambda number: np.int32(number >= self.lowest), [example["number"]], tf.int32)
        return tf.reshape(kept, [])


@pytest.mark.parametrize("python", [False, True])
def test_a_filter_with_other_options_gives_other_rows(tmp_path, own_registry, python):
    feedline.register(Above)
    config = {
        "data": {"files": write_records(tmp_path / "a.tfrecord", [{"number": n} for n in range(8)])},
        "format": NUMBER_FORMAT,
    }
    pipes = [feedline.Pipeline(config | {"augment": {"above": {"lowest": n, "python": python}}}) for n in (2, 6)]
    assert [pipe.rows for pipe in pipes] == [6, 2]


def swapped_branches(number, other):
    branches = [lambda: tf.constant(1), lambda: tf.constant(0)]
    return tf.cond(number < 2, *(branches[::-1] if other else branches))


def swapped_results(number, other):
    results = lambda *pair: pair[::-1] if other else pair  # noqa: E731
    return tf.cond(number >= 0, lambda: results(int32(number < 2), int32(number >= 2)), lambda: (0, 0))[0]


def captured_tensor(number, other):
    with tf.init_scope():  # a tensor of this size is no constant of the graph
        kept = int32((np.arange(1000) < 2) != other)
    return tf.gather(kept, number)


def lookup_table(number, other):
    entries = tf.lookup.KeyValueTensorInitializer(np.arange(8), np.int32((np.arange(8) < 2) != other))
    TABLES.append(tf.lookup.StaticHashTable(entries, 0))
    return tf.reshape(TABLES[-1].lookup(tf.cast(number, tf.int64)), [])


def int32(value):
    return tf.cast(value, tf.int32)


@pytest.mark.parametrize("kept", [swapped_branches, swapped_results, captured_tensor, lookup_table])
def test_filters_of_the_same_ops_do_not_share_rows_but_one_filter_is_cached(tmp_path, own_registry, monkeypatch, kept):
    @feedline.register
    @dataclass(frozen=True)
    class Side(Above):
        other: bool = False

        def rows(self, example):
            return kept(example["number"], self.other)

    def rows(other):
        return feedline.Pipeline({"data": data, "format": NUMBER_FORMAT, "augment": {"side": {"other": other}}}).rows

    data = {"files": write_records(tmp_path / "a.tfrecord", [{"number": n} for n in range(8)])}
    assert [rows(False), rows(True)] == [2, 6]
    if kept is not lookup_table:
        monkeypatch.delattr(LabelPass, "run")
    assert rows(False) == 2


@pytest.mark.slow
def test_an_image_that_was_missing_or_is_replaced_is_read_again(tmp_path):
    records = [detection([[1, 1, 9, 9]] * count) for count in (2, 40, 8)]
    pictures = {f"{n}.png": record["image/encoded"] for n, record in enumerate(records)}
    named = [
        record | {"image/encoded": b"", "image/filename": name} for record, name in zip(records, pictures, strict=True)
    ]
    files = write_records(tmp_path / "a.tfrecord", named)
    (images := tmp_path / "images").mkdir()

    def padded_size():
        overrides = [f"data.files={files}", f"data.image_dir={images}", "padding=fit", "on_bad_record=skip"]
        return feedline.load("detection", [*overrides, "image_size=[32,32]"]).element_spec[1]["boxes"].shape[1]

    for name in "0.png", "2.png":
        (images / name).write_bytes(pictures[name])
    assert padded_size() == 8
    (images / "1.png").write_bytes(pictures["1.png"])
    assert padded_size() == 40
    (images / "1.png").write_bytes(b"no image")
    assert padded_size() == 8

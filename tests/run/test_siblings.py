"""Mixes whose partners are the rows beside theirs. Record n shows one object, of the class n + 1."""

import re
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.pipeline import plan_of
from support import assert_same_bytes, detection, encoded, numbered, rows, small, smooth_image, write_records

pytestmark = pytest.mark.usefixtures("always_vectorized")

MIXES = [
    *("augment=null", "augment.flip={}", "augment.resize={}", "augment.equalize={}"),
    *("augment.mosaic={scale:[0.4,0.4],center:[0.5,0.5]}", "augment.hue={}", "padding.max_instances=8", "target=null"),
]


def photos(count, first=0):
    records = numbered(count, first)
    return [each | {"image/encoded": encoded(smooth_image(seed=n), "JPEG")} for n, each in enumerate(records, first)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("siblings") / "a.tfrecord", photos(21))


@pytest.fixture(scope="module")
def pipe(files):
    return small(files, *MIXES, "batch_size=16", "threads=1")


@pytest.fixture(scope="module")
def made(pipe):
    return rows(pipe, 3)


def part(found, chosen):
    return {name: values[chosen] for name, values in found.items()}


def assert_partners_are_siblings(found):
    families = found["record"].reshape(-1, 8)
    for place, (record, classes) in enumerate(zip(found["record"], found["classes"] - 1, strict=True)):
        assert classes[0] == record and set(classes[1:4]) <= set(families[place // 8]) - {record}


def test_partners_are_three_other_records_of_the_rows_family(made):
    assert_partners_are_siblings(made)
    assert all(len(set(classes[:4])) == 4 for classes in made["classes"][:16])  # later families straddle two epochs


def test_a_row_is_the_same_in_any_batch_shard_or_resumed_run(pipe, made):
    assert_same_bytes(rows(pipe.shard(0, 1, 5), 9), part(made, slice(45)))
    assert_same_bytes(rows(pipe.shard(2, 3, 1), 6), part(made, slice(2, 18, 3)))
    assert_same_bytes(rows(pipe.resume(pipe.shard(0, 1, 5).state(3)), 2), part(made, slice(15, 47)))


@pytest.mark.slow
def test_a_row_is_the_same_on_any_number_of_threads(files, made):
    assert_same_bytes(rows(small(files, *MIXES, "batch_size=16", "threads=8"), 3), made)


def test_a_single_example_has_the_partners_of_its_epoch(pipe, made):
    for place in 3, 25:
        example = pipe.example(made["record"][place], epoch=place // 21)
        np.testing.assert_array_equal(example["classes"], made["classes"][place])
        np.testing.assert_allclose(np.int32(example["image"]), made["image"][place], atol=1)


@pytest.mark.slow
def test_each_picture_is_decoded_once_even_under_two_mixes(tmp_path, monkeypatch):
    path, decode, calls = write_records(tmp_path / "a.tfrecord", numbered(16)), cv2.imdecode, []
    steps = [*MIXES, "augment.mixup={alpha:9}", "batch_size=8", "threads=1", "prefetch.device=null"]
    dataset = small(path, *steps).dataset(then=lambda batches: batches.take(2))
    monkeypatch.setattr(cv2, "imdecode", lambda file, mode: calls.append(file.tobytes()) or decode(file, mode))
    assert [labels["num_instances"].numpy().tolist() for _, labels in dataset] == [[8] * 8] * 2
    assert len(calls) == len(set(calls)) == 16


@pytest.mark.slow
def test_a_stream_has_siblings_too(tmp_path):
    pipe = small(write_records(tmp_path / "a.tfrecord", photos(21), "GZIP"), *MIXES, "batch_size=8")
    found = rows(pipe, 4)
    assert plan_of(pipe).datasets[0].index.streams
    assert_partners_are_siblings(found)
    assert_same_bytes(rows(pipe.shard(1, 2, 3), 1, start_step=2), part(found, slice(15, 18)))
    np.testing.assert_array_equal(pipe.example(found["record"][9])["classes"], found["classes"][9])


@pytest.mark.slow
def test_in_a_mix_of_datasets_siblings_are_of_the_rows_own(files, tmp_path):
    other = write_records(tmp_path / "b.tfrecord", photos(9, first=21))
    pipe = small("null", f"data.mix.a={{files:{files},weight:3}}", f"data.mix.b.files={other}", *MIXES, "batch_size=16")
    found = rows(pipe, 4)
    for own in found["record"] < 21, found["record"] >= 21:
        assert_partners_are_siblings(part(found, own))
    assert_same_bytes(rows(pipe.shard(0, 1, 7), 3), part(found, slice(21)))


@pytest.mark.slow
@pytest.mark.parametrize("renderer", ["opencv", "graph"])
def test_a_bad_sibling_fails_no_other_row(tmp_path, renderer, capfd):
    records = photos(21)
    records[4]["image/encoded"] = records[4]["image/encoded"][:700]  # its header is whole
    records[11] = detection() | {"image/encoded": b"no image"}
    pipe = small(write_records(tmp_path / "a.tfrecord", records), *MIXES, "on_bad_record=skip", f"renderer={renderer}")
    found = rows(pipe.shard(0, 1, 7), 3)
    assert found["count_skipped"].sum() == 2 and not {5, 12} & set(found["classes"].ravel())
    assert sorted(re.findall(r"a\.tfrecord, record (\d+)", capfd.readouterr().err)) == ["11", "4"]
    assert_same_bytes(rows(pipe.shard(0, 1, 1), 21), found)


@pytest.mark.slow
def test_a_bad_sibling_is_named(tmp_path):
    records = photos(8)
    records[4]["image/encoded"] = records[4]["image/encoded"][:700]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a\.tfrecord, record 4, source id 'id4', field 'image'"):
        rows(small(write_records(tmp_path / "a.tfrecord", records), *MIXES), 2)


def test_a_state_of_siblings_does_not_resume_under_the_other_rule(files, pipe):
    state = pipe.state(1)
    state["fingerprint"]["augment.mosaic.partners"] = "dataset"
    with pytest.raises(feedline.ConfigError, match=r"augment\.mosaic\.partners was dataset"):
        pipe.resume(state)


@pytest.mark.slow
def test_a_mix_in_a_step_that_asks_for_no_siblings_gets_whole_partners(files, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Holder(feedline.Augmentation):
        steps: feedline.Steps

        def examples_per_row(self):
            return 2

        def __call__(self, example, rng):
            return self.steps["mixup"].apply(example, rng)

    found = rows(small(files, *MIXES, "augment.holder={steps:{mixup:{}}}"), 1)
    assert found["num_instances"].tolist() == [8] * 4  # two mosaics

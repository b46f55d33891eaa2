"""Partners that are drawn from the whole dataset, and a bad record among them."""

import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.base.tensors import in_python
from support import RENDERERS, encoded, numbered, rows, small, smooth_image, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    records = numbered(24)
    records[7]["image/encoded"] = encoded(smooth_image(), "JPEG")[:700]  # its header is whole
    return write_records(tmp_path_factory.mktemp("partners") / "a.tfrecord", records)


def mosaic(files, *overrides):
    return small(
        files,
        "augment=null",
        "augment.mosaic.partners=dataset",
        "augment.resize={}",
        "padding.max_instances=4",
        *overrides,
    )


@pytest.mark.parametrize("renderer", RENDERERS)
@pytest.mark.slow
def test_only_the_bad_record_is_skipped_and_the_run_goes_on(files, renderer, capfd):
    found = rows(mosaic(files, "on_bad_record=skip", "limits.bad_records=1", f"renderer={renderer}"), 12)
    assert found["count_skipped"].sum() > 2  # twice as the row's own record, and then as a partner
    assert re.findall(r"skipping .*, record (\d+)", capfd.readouterr().err) == ["7"]
    assert 8 not in found["classes"] and (found["record"] >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("renderer", RENDERERS)
def test_the_error_names_the_partner(files, renderer, tmp_path):
    order = rows(small(write_records(tmp_path / "good.tfrecord", numbered(24))), 6)["record"].tolist()
    after_its_own = order.index(7) // 4 + 1  # so that it can come only as a partner
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a\.tfrecord, record 7\b"):
        rows(mosaic(files, f"renderer={renderer}", "threads=1"), 6 - after_its_own, after_its_own)


@pytest.mark.slow
def test_a_partner_that_is_not_wanted_cannot_fail_the_row(tmp_path):
    records = numbered(6)
    records[2]["image/encoded"] = b"no image"
    pipe = mosaic(write_records(tmp_path / "a.tfrecord", records), "augment.mosaic.p=1e-9", "on_bad_record=skip")
    assert rows(pipe, 6)["count_skipped"].sum() == 4  # its own row in each epoch


def test_a_single_record_that_python_reads_is_freed():
    record = np.random.default_rng(0).bytes(100)
    read = tf.data.Dataset.range(200).map(lambda n: in_python(lambda _: np.array(record, object), [n], tf.string, []))
    before = sys.getrefcount(record)
    assert set(read.as_numpy_iterator()) == {record}
    assert sys.getrefcount(record) - before < 10  # TensorFlow frees its last results on the next call


@pytest.mark.slow
@pytest.mark.parametrize("hides_a_tensor", [False, True])
def test_steps_before_mixes_are_traced_once_and_draw_as_they_do_eagerly(own_registry, tmp_path, hides_a_tensor):
    traced = []

    @dataclass(frozen=True, eq=False)
    class Late(feedline.Field):
        later: Any = None

        def resolve(self, example):
            return feedline.Field(self.later())

    @feedline.register
    @dataclass(frozen=True)
    class Noted(feedline.Augmentation):
        def __call__(self, example, rng):
            traced.append(not tf.executing_eagerly())
            drawn, count = rng.uniform(), feedline.Field(tf.constant(5), bookkeeping=True)
            return example.set(drawn=Late(0.0, later=lambda: drawn) if hides_a_tensor else drawn, count=count)

    @feedline.register
    @dataclass(frozen=True)
    class Shaped(feedline.Augmentation):
        def __call__(self, example, rng):
            return example.set(hot=tf.one_hot(2, example["count"]))  # a constant must still give a static shape

    steps = [
        "augment.noted={}",
        "augment.mixup={alpha:9,partners:dataset}",
        "augment.cutmix={partners:dataset}",
        "augment.shaped={}",
        "target=null",
    ]
    pipe = small(write_records(tmp_path / "a.tfrecord", numbered(4)), *steps, "padding.max_instances=4")
    assert (sum(traced) == 2) != hides_a_tensor  # the other is the first survey of the fields
    found = rows(pipe, 1)
    for number, record in enumerate(found["record"]):
        eager = pipe.example(record)
        np.testing.assert_allclose(found["image"][number], eager["image"], atol=2)
        np.testing.assert_allclose(found["boxes"][number], eager["boxes"], atol=1e-3)
        assert found["drawn"][number] == eager["drawn"]

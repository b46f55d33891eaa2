import gc
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.base.tracing import traced
from feedline.engine.run.eager import EagerRunner
from feedline.engine.run.row.vectorize.split import Split
from feedline.pipeline import plan_of
from support import detection, encoded, numbered, rows, small, smooth_image, write_records


def test_the_steps_are_traced_once_for_all_targets_and_datasets(own_registry, tmp_path):
    traces = []

    @feedline.register
    @dataclass(frozen=True)
    class Noted(feedline.Augmentation):
        def __call__(self, example, rng):
            traces.append(tf.executing_eagerly())
            return example

    path = write_records(tmp_path / "a.tfrecord", numbered(4))
    pipe = small(path, "format.num_classes=4", "augment.noted={}", "target.centernet={}", "target.one_hot={}")
    assert rows(pipe, 1)["record"].size == 4 and rows(pipe.shard(1, 2, 3), 1)["record"].size == 3
    assert traces == [False]
    traces.clear()
    small(path, "format.num_classes=4", "augment.noted={}", "augment.mosaic={}", "target.one_hot={}")
    assert traces == [False]


def test_small_pictures_that_wait_are_told_from_each_other_and_from_zeros(own_registry, tmp_path):
    @feedline.register
    @dataclass(frozen=True)
    class Beside(feedline.Augmentation):
        def __call__(self, example, rng):
            dark = example.recolor(np.eye(3) / 2).fields["image"]
            return example.set(dark=dark, zeros=feedline.Field(tf.zeros([4, 6, 3], tf.uint8)))

    path = write_records(tmp_path / "a.tfrecord", [detection(pixels=np.full((40, 60, 3), 200, np.uint8))] * 4)
    features, labels = next(iter(small(path, "image_size=[4,6]", "augment.beside={}", "target=null").dataset()))
    found = features | labels
    assert [np.max(found[name]) for name in ("image", "dark", "zeros")] == [200, 100, 0]


def test_building_leaves_the_garbage_collector_as_it_was(tmp_path):
    before = gc.get_threshold()
    small(write_records(tmp_path / "a.tfrecord", numbered(4))).dataset()
    assert gc.get_threshold() == before


def test_a_pickled_pipeline_gives_the_same_batches(tmp_path):
    pipe = small(write_records(tmp_path / "a.tfrecord", numbered(4)))
    assert rows(pickle.loads(pickle.dumps(pipe)), 2)["image"].tobytes() == rows(pipe, 2)["image"].tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("step", ["hue={}", "rotate={degrees:40}", "perspective={amount:0.25}", "mosaic={before:flip}"])
def test_a_batch_is_rendered_like_its_single_rows(tmp_path, step):
    sizes = [(40, 60), (130, 70), (200, 310), (61, 333)]  # each shrinks by other blocks
    noise = np.random.default_rng(0).integers(0, 20, (200, 333, 3), np.uint8)
    photos = [smooth_image(*size) + noise[: size[0], : size[1]] for size in sizes]
    files = map(encoded, photos, ["JPEG", "PNG", "JPEG", "JPEG"])
    records = [detection(pixels=photo) | {"image/encoded": file} for photo, file in zip(photos, files, strict=True)]
    pipe = small(write_records(tmp_path / "a.tfrecord", records), f"augment.{step}", "target=null")
    in_rows = [op.type for each in pipe._graphs[0].functions for op in each.concrete.graph.get_operations()]
    assert "PyFuncStateless" not in in_rows
    runner = EagerRunner(plan_of(pipe))
    for image, key in zip(rows(pipe, 2)["image"], runner.keys(), strict=False):
        np.testing.assert_allclose(image, runner.program(key).example(key)["image"], atol=1)


def test_one_file_may_give_pictures_of_different_channels(own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Twice(feedline.Format):
        def __call__(self, record):
            file = record.parse({"image": tf.io.FixedLenFeature([], tf.string)})["image"]
            return feedline.Example({"image": feedline.Image(file), "grey": feedline.Image(file, channels=1)})

    pixels = smooth_image(24, 32)
    config = {"format": {"name": "twice"}, "augment": {"resize": {}}, "image_size": [24, 32], "batch_size": 2}
    found = rows(feedline.Pipeline(config, source=[{"image": encoded(pixels, "PNG")}] * 2), 1)
    np.testing.assert_array_equal(found["image"][0], pixels)
    np.testing.assert_allclose(found["grey"][0, ..., 0], pixels @ [0.299, 0.587, 0.114], atol=1.5)


def test_a_targets_unread_picture_is_not_rendered_for_each_row():
    pipe = feedline.load("classification", ["image_size=[16,24]", "data.demo_records=4", "target.one_hot={}"])
    assert not [op for op in pipe._graphs[0].function.concrete.graph.control_outputs if "inference" in op.type]


def test_a_steps_mistake_keeps_its_key_when_a_target_comes_upon_it(tmp_path):
    with pytest.raises(feedline.ConfigError, match=r"^augment\.drop_crowds: unknown field 'is_crowd'"):
        small(write_records(tmp_path / "a.tfrecord", numbered(1)), "augment.drop_crowds={}", "target.one_hot={}")


def test_raw_pixels_are_not_copied_into_the_batch_only_to_be_counted():
    def row(text):
        octets = tf.io.decode_raw(text, tf.uint8)
        return [tf.reshape(octets, [50, 100]), tf.size(octets) + 1]

    split = Split(traced(row, tf.TensorSpec([], tf.string)), (), ragged=True)
    assert {each.dtype for each in split.passed} == {tf.uint8, tf.int32}  # and no variant

"""A plugin's bug is the plugin's: never a bad record, and never a batch that looks right."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
from support import RENDERERS, batches, detection, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    boxes = [[1, 1, 20, 20], [30, 5, 60, 40]]
    records = [detection(boxes[:count]) for count in (2, 2, 1, 2)]
    return write_records(tmp_path_factory.mktemp("plugin_faults") / "a.tfrecord", records)


def with_plugin(files, kind, methods, *overrides):
    feedline.register(dataclass(frozen=True)(type("Buggy", (kind,), {"__doc__": "It has a bug.", **methods})))
    place = {feedline.Augmentation: "augment.buggy={before:flip}", feedline.Target: "target.buggy={}"}
    if kind is feedline.Padding:
        return feedline.load("detection", [f"data.files={files}", "image_size=[32,48]", "padding=buggy", *overrides])
    return small(files, "mode=eval", place[kind], *overrides)


def step(change):
    return feedline.Augmentation, {"__call__": lambda self, example, rng: change(example)}


def second_box(example):
    return example.set(second=example["boxes"][1])


AT_BUILD_TIME = {
    "if": (
        *step(lambda e: e if e["boxes"][0, 0] > 0 else e.settle()),
        r"^augment\.buggy: uses a tensor in `if`.*faults\.py:\d+",
    ),
    "no return": (*step(lambda e: None), r"^augment\.buggy: must return an Example.*`return` missing"),
    "python error": (*step(lambda e: {}["a"]), r"^augment\.buggy: .*KeyError: 'a'.*faults\.py:\d+"),
    "int32 boxes": (*step(lambda e: e.set(boxes=tf.cast(e["boxes"], tf.int32))), r"'boxes' as int32 .*takes float32"),
    "flat boxes": (*step(lambda e: e.set(boxes=tf.reshape(e["boxes"], [-1]))), r"takes float32 \[instances, 4\]"),
    "float image": (*step(lambda e: e.set(image=tf.cast(e["image"], tf.float32))), r"'image' as float32 .*takes uint8"),
    "record": (*step(lambda e: e.set(record=feedline.Field(7, role="feature"))), "a feature called 'record'"),
    "bare tensor": (*step(lambda e: replace(e, fields={**e.fields, "x": tf.ones(1)})), "Wrap it in a field"),
    "padding": (feedline.Padding, {"__call__": lambda *_: None}, "^padding: must return an Example"),
    "partner": (feedline.Padding, {"__call__": lambda _, e, rng: e.partner(rng)}, "^padding: .*only an augmentation"),
    "finish": (feedline.Target, {"finish": lambda *_: None}, r"^target\.buggy: `finish` must return"),
    "prepare": (feedline.Target, {"prepare": lambda *_: None}, r"^target\.buggy: `prepare` must return"),
}


@pytest.mark.parametrize("name", AT_BUILD_TIME)
def test_a_broken_contract_is_a_plugin_error_at_build_time(files, own_registry, name):
    *plugin, message = AT_BUILD_TIME[name]
    with pytest.raises(feedline.PluginError, match=message) as raised:
        with_plugin(files, *plugin)
    assert not isinstance(raised.value, feedline.ConfigError)  # a handler for refusals must not swallow it


def test_a_failing_op_stops_a_run_that_skips_bad_records_and_names_its_line(files, own_registry):
    pipe = with_plugin(files, *step(second_box), "on_bad_record=skip")
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        batches(pipe)
    sentence = raised.value.message.partition("}} ")[2]
    assert sentence.startswith("PluginError: augment.buggy: the augmentation 'buggy' has a bug: slice index 1")
    assert 'example["boxes"][1]' in sentence and "`pipe.example(2, epoch=0)`" in sentence
    assert "StringToNumber" not in raised.value.message
    assert pipe.example(0)["second"].shape == [4]
    with pytest.raises(feedline.PluginError, match=r"test_plugin_faults\.py:\d+"):
        pipe.example(2)


def test_fields_of_different_lengths_are_found_before_a_later_step_hides_it(files, own_registry):
    pipe = with_plugin(files, *step(lambda e: e.set(boxes=e["boxes"][1:])), "on_bad_record=skip")
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"PluginError: augment\.buggy: leaves 'classes' with 2 inst"
    ):
        batches(pipe)


@pytest.mark.slow
def test_without_python_a_failing_op_is_still_not_skipped(files, own_registry):
    pipe = with_plugin(files, *step(second_box), "on_bad_record=skip", "renderer=graph")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"PluginError: .*a\.tfrecord, record 2, which is sound"):
        batches(pipe)


@pytest.mark.slow
@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_steps_own_check_is_the_records_fault(files, own_registry, renderer):
    def two_boxes(example):
        feedline.check(example.length("instances") == 2, "boxes", "it needs two.")
        return example

    pipe = with_plugin(files, *step(two_boxes), "on_bad_record=skip", f"renderer={renderer}")
    assert batches(pipe)[0][0]["record"].tolist() == [0, 1, -1, 3]


@pytest.mark.slow
def test_a_label_pass_check_and_keras_raise_the_plugins_error(files, own_registry, command):
    import keras

    pipe = with_plugin(files, *step(second_box), "on_bad_record=skip")
    model = keras.Sequential([keras.Input((32, 48, 3)), keras.layers.GlobalAvgPool2D(), keras.layers.Dense(4)])
    model.compile("sgd", "mse")
    with pytest.raises(feedline.PluginError, match=r"^augment\.buggy: ") as raised:
        feedline.keras.evaluate(model, pipe, outputs="second", verbose=0)
    assert type(raised.value) is feedline.PluginError
    with pytest.raises(feedline.PluginError, match=r"^augment\.buggy: "):
        pipe.survey.measure(lambda example: example["second"])
    status, printed = command("check", f"data.files={files}", "image_size=[32,48]", "augment.buggy={}")
    assert status == 1 and "feedline: augment.buggy: the augmentation 'buggy' has a bug" in printed


def test_finish_may_give_numpy_values(files, own_registry):
    finish = {"finish": lambda _, features, labels: (features, {**labels, "grid": np.arange(3, dtype="f")})}
    assert with_plugin(files, feedline.Target, finish).finished_specs[0][1]["grid"] == tf.TensorSpec([3])


@pytest.mark.slow
def test_python_that_a_format_calls_on_a_record_fails_as_the_record(tmp_path, own_registry):
    class Texts(feedline.Format):
        def __call__(self, record):
            text = record.parse({"n": tf.io.FixedLenFeature([], tf.string)})["n"]
            number = tf.numpy_function(lambda text: np.int64(json.loads(np.asarray(text).item())), [text], tf.int64)
            return feedline.Example({"n": feedline.Field(tf.ensure_shape(number, []))})

    feedline.register(Texts)
    data = {"files": write_records(tmp_path / "a.tfrecord", [{"n": "4"}, {"n": "{"}, {"n": "6"}])}
    config = {"data": data, "format": {"name": "texts"}, "mode": "eval", "batch_size": 3, "on_bad_record": "skip"}
    assert batches(feedline.Pipeline(config))[0][1]["n"].tolist() == [4, 0, 6]

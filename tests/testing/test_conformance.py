"""The kit catches plugins that are broken on purpose."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.testing import Conformance, check_plugin


def augmentation(function):
    @dataclass(frozen=True)
    class Broken(feedline.Augmentation):
        """Does what the function does."""

        def __call__(self, example, rng):
            return function(example)

    return Broken


def target(finish=None, call=None, decode=None):
    @dataclass(frozen=True)
    class Broken(feedline.Target):
        """Does what the functions do."""

        def __call__(self, example):
            return call(example) if call else example

        def finish(self, features, labels):
            return features, finish(labels) if finish else labels

    if decode:
        Broken.decode = staticmethod(decode)
    return Broken


def roll(example):
    return example.map_pixels(lambda pixels: tf.roll(pixels, 15, 1))


def warp_but_keep_boxes(example):
    return example.warp([[-1, 0, example.size[1]], [0, 1, 0]]).set(boxes=example["boxes"])


def shift_by(draw):
    return lambda example: example.warp([[1, 0, 9 * draw()], [0, 1, 0]])


def rebuild(example):
    return replace(example, fields={name: example.fields[name] for name in ("image", "boxes", "classes")})


def through_python(example):
    return example.map_pixels(lambda pixels: tf.numpy_function(np.invert, [pixels], tf.uint8))


def by_mode(example):
    return example.set(classes=example["classes"] + int(tf.executing_eagerly()))


EAGER = {
    "pixels without labels": (augmentation(roll), "labels_follow_pixels.*under its mask"),
    "pixels without boxes": (augmentation(warp_but_keep_boxes), "labels_follow_pixels.*in its box"),
    "tensorflow's randomness": (augmentation(shift_by(lambda: tf.random.uniform([]))), "same_seed_same_output"),
    "numpy's randomness": (augmentation(shift_by(np.random.rand)), "same_seed_same_output"),
    "crash without instances": (
        augmentation(lambda example: example.set(first=example["boxes"][0])),
        "zero_instances: RecordError",
    ),
    "NaN without instances": (
        target(call=lambda example: example.set(mean=tf.reduce_mean(example.field("boxes").value))),
        "zero_instances: 'mean' holds NaN",
    ),
    "drops strangers": (augmentation(rebuild), "unknown_fields_left_alone: it drops"),
    "filters one field": (
        augmentation(lambda example: example.set(boxes=example["boxes"][1:])),
        "(labels_follow_pixels|unknown_fields_left_alone)",
    ),
    "wrong decoder": (
        target(lambda labels: labels | {"half": labels["boxes"] / 2}, decode=lambda made: {"boxes": made["half"]}),
        "round_trip: 'boxes' comes back",
    ),
}
GRAPH = {
    "dynamic shape": (
        target(call=lambda example: example.set(real=tf.where(example["classes"] > 0))),
        "static_shapes.*'real' has no static shape",
    ),
    "python in the graph": (augmentation(through_python), "serialisable: it calls Python"),
    "another result in a graph": (augmentation(by_mode), "graph_mode: 'classes'"),
}


@pytest.mark.parametrize("fault", EAGER)
def test_eager_checks_catch(fault):
    plugin, message = EAGER[fault]
    with pytest.raises(AssertionError, match=f"'broken' fails {message}"):
        check_plugin(plugin, graph=False)


@pytest.mark.parametrize(
    "fault", ["dynamic shape", *(pytest.param(f, marks=pytest.mark.slow) for f in list(GRAPH)[1:])]
)
def test_graph_checks_catch(fault):
    plugin, message = GRAPH[fault]
    with pytest.raises(AssertionError, match=f"'broken' fails {message}"):
        check_plugin(plugin, overrides=["image_size=[32,48]"], eager=False)


def test_a_colour_step_that_depends_on_the_whole_picture_is_not_taken_for_a_move():
    def stretch(example):
        return example.map_pixels(lambda pixels: 255 - tf.image.adjust_contrast(pixels, 1.5))

    assert "labels_follow_pixels" in check_plugin(augmentation(stretch), graph=False)


@dataclass(frozen=True)
class Darken(feedline.Augmentation):
    """Scale the brightness."""

    factor: float
    """It has no default."""

    def __call__(self, example, rng):
        return example.recolor(np.eye(3) * self.factor)


def test_required_options_come_from_the_test_or_the_class(monkeypatch):
    with pytest.raises(AssertionError, match=r"(?s)example_options.*darken\.factor: has no default"):
        check_plugin(Darken, experiment="detection", graph=False)
    assert "zero_instances" in check_plugin(Darken, {"factor": 0.5}, graph=False)
    monkeypatch.setattr(Darken, "example_options", {"factor": 0.5})
    assert "zero_instances" in check_plugin(Darken, graph=False)


class TestInherited(Conformance):
    plugin = Darken
    options = {"factor": 0.5}  # noqa: RUF012
    skip = ("graph_mode", "serialisable")

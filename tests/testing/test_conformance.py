"""The kit catches plugins that are broken on purpose."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
from broken_plugins import augmentation, corners, flipped, flipped_by_hand, format_with, leaving, target, thrown_off
from feedline.testing import Conformance, check_plugin
from feedline.testing.kit.checks import CHECKS

SMALL = {"experiment": "detection", "overrides": ["image_size=[32,48]", "augment=null", "augment.resize={}"]}


def run(check, plugin, **attributes):
    """One check alone, which is quicker, and shows that no other one does its work."""
    type("Test", (Conformance,), {"plugin": plugin, **SMALL, **attributes})().test_conforms(check)


def roll(example):
    return example.map_pixels(lambda pixels: tf.roll(pixels, 15, 1))


def warp_but_keep_boxes(example):
    return flipped(example).set(boxes=example["boxes"])


def shift_by(draw):
    return lambda example: example.warp([[1, 0, 9 * draw()], [0, 1, 0]])


def rebuild(example):
    return replace(example, fields={name: example.fields[name] for name in ("image", "boxes", "classes")})


def through_python(example):
    return example.map_pixels(lambda pixels: tf.numpy_function(np.invert, [pixels], tf.uint8))


def by_mode(example):
    return example.set(classes=example["classes"] + int(tf.executing_eagerly()))


def one_pixel_by_mode(example):
    spot = np.zeros((32, 48, 3), np.uint8)
    spot[5, 5] = 128 * tf.executing_eagerly()
    return example.warp(np.eye(3), (32, 48)).map_pixels(lambda pixels: pixels + spot)


def more_labels(**makers):
    return lambda features, labels: (features, labels | {name: make(labels) for name, make in makers.items()})


def only_shifted(points, transform):
    return points + transform.matrix[:2, 2]


def only_first_moved(corner_and_size, transform):
    return tf.concat([transform.apply(corner_and_size[:1]), corner_and_size[1:]], 0)


def never_mirrored(points, transform):
    return transform.apply(points) if transform.matrix[0, 0] > 0 else points


@dataclass(frozen=True)
class Undocumented(feedline.Augmentation):
    """Its option has no docstring."""

    amount: int = 1


NO_BOXES = {
    "experiment": {"format": {"name": "broken"}, "image_size": [32, 48], "augment": {"resize": {}}},
    "overrides": (),
}
FAULTS = {
    "undocumented option": ("documented", Undocumented, "no docstring stands under the options amount"),
    "pixels without labels": ("labels_follow_pixels", augmentation(roll), "only .* under its mask"),
    "pixels without boxes": ("labels_follow_pixels", augmentation(warp_but_keep_boxes), "only .* in its box"),
    "keypoints left behind": (
        "labels_follow_pixels",
        augmentation(leaving(lambda name, _: name == "keypoints")),
        "the picture moves, but 'keypoints' stays behind",
    ),
    "foreign kinds left behind": (
        "labels_follow_pixels",
        augmentation(leaving(lambda _, found: not type(found).__module__.startswith("feedline.example"))),
        "the picture moves, but a field of another package's kind stays behind",
    ),
    "by hand, without keypoints": (
        "labels_follow_pixels",
        augmentation(lambda example: flipped_by_hand(example, ())),
        "the picture moves, but 'keypoints' does not follow",
    ),
    "by hand, without foreign kinds": (
        "labels_follow_pixels",
        augmentation(lambda example: flipped_by_hand(example, [feedline.Keypoints])),
        "the picture moves, but a field of another package's kind does not follow",
    ),
    "by hand, without sides": (
        "labels_follow_pixels",
        augmentation(lambda example: flipped_by_hand(example, swap=False)),
        "it mirrors the picture, but left and right keypoints are not swapped",
    ),
    "all off the canvas": ("labels_follow_pixels", augmentation(thrown_off), "it throws the whole picture off"),
    "adds a kind that stays": (
        "labels_follow_pixels",
        augmentation(lambda example: example.set(corners=corners(lambda points, _: points))),
        "'corners' stays behind",
    ),
    "kind that stays": ("fields_follow_warps", format_with(lambda points, _: points), "'corners' stays behind"),
    "kind that only shifts": ("fields_follow_warps", format_with(only_shifted), ".* but not a change of scale"),
    "kind that swaps x and y": (
        "fields_follow_warps",
        format_with(lambda points, transform: transform.apply(points)[:, ::-1]),
        "'corners' changes under a warp that moves nothing",
    ),
    "kind that keeps its size": (
        "fields_follow_warps",
        format_with(only_first_moved, outline=lambda rows: rows[0] + rows[1] * [[0, 0], [1, 0], [1, 1], [0, 1]]),
        "the outline of 'corners' does not grow",
    ),
    "kind that never flips": ("fields_follow_warps", format_with(never_mirrored), ".* but not a flip"),
    "tensorflow's randomness": ("same_seed_same_output", augmentation(shift_by(lambda: tf.random.uniform([]))), ""),
    "numpy's randomness": ("same_seed_same_output", augmentation(shift_by(np.random.rand)), ""),
    "crash without instances": ("zero_instances", augmentation(lambda each: each.set(first=each["boxes"][0])), ""),
    "NaN without instances": (
        "zero_instances",
        target(call=lambda example: example.set(mean=tf.reduce_mean(example.field("boxes").value))),
        "'mean' holds NaN",
    ),
    "drops strangers": ("unknown_fields_left_alone", augmentation(rebuild), "it drops"),
    "filters one field": (
        "unknown_fields_left_alone",
        augmentation(lambda each: each.set(boxes=each["boxes"][1:])),
        "",
    ),
    "wrong decoder": (
        "round_trip",
        target(more_labels(half=lambda labels: labels["boxes"] / 2), decode=lambda made: {"boxes": made["half"]}),
        "'boxes' comes back",
    ),
    "log of zeros": (
        "finite_on_filler_rows",
        target(more_labels(logs=lambda labels: tf.math.log(labels["boxes"]))),
        "'logs' holds NaN",
    ),
    "dynamic shape": (
        "static_shapes",
        target(call=lambda example: example.set(real=tf.where(example["classes"] > 0))),
        ".*'real' has no static shape",
    ),
    "python in the graph": ("serialisable", augmentation(through_python), "it calls Python"),
    "another result in a graph": ("graph_mode", augmentation(by_mode), "'classes'"),
    "one other pixel in a graph": ("graph_mode", augmentation(one_pixel_by_mode), "'image'"),
}
SLOW = ("serialisable", "graph_mode")


@pytest.mark.parametrize("fault", [pytest.param(f, marks=[pytest.mark.slow] * (FAULTS[f][0] in SLOW)) for f in FAULTS])
def test_a_check_catches(fault):
    check, plugin, message = FAULTS[fault]
    with pytest.raises(AssertionError, match=f"fails {check}: {message}"):
        run(check, plugin, **NO_BOXES if plugin.kind == "format" else {})


BUILDS = itertools.count()
BROKEN_SAMPLERS = {
    "gives_rows_that_exist": {"rows_at": lambda self, places, epoch: places + tf.cast(places == 29, tf.int64)},
    "depends_on_the_place_alone": {"rows_at": lambda self, places, epoch: tf.reverse(places, [-1])},
    "same_rows_in_another_build": {"visits": lambda self, data: np.roll(np.arange(30) % 3, next(BUILDS))},
    "holds_no_python": {
        "rows_at": lambda self, places, epoch: tf.ensure_shape(
            tf.numpy_function(np.copy, [places], tf.int64, stateful=False), places.shape
        )
    },
}


@pytest.mark.parametrize("check", BROKEN_SAMPLERS)
def test_a_check_catches_a_sampler(check):
    broken = type("Broken", (feedline.Sampler,), {"__doc__": "Broken.", **BROKEN_SAMPLERS[check]})
    with pytest.raises(AssertionError, match=f"fails {check}: "):
        feedline.testing.check_plugin(broken, experiment="classification", overrides=["image_size=[16,16]"])


def test_every_check_has_a_broken_plugin():
    caught = {check for check, *_ in FAULTS.values()} | set(BROKEN_SAMPLERS)
    assert caught == {name for name, each in CHECKS.items() if each.kinds != ["source"]}


def noisy_keypoints(example):
    return example.set(**{name: example[name] + [5.0, -4.0, 0.0] for name in example.find(feedline.Keypoints)})


def refusing_foreign_kinds(example):
    known = feedline.Image | feedline.Masks | feedline.Boxes | feedline.Keypoints
    if not all(isinstance(found, known) for found in example.find(feedline.Planar).values()):
        raise feedline.ConfigError("cannot move this kind of field.")
    return flipped_by_hand(example)


@pytest.mark.parametrize("step", [flipped, flipped_by_hand, noisy_keypoints, refusing_foreign_kinds])
def test_unusual_but_sound_steps_pass(step):
    run("labels_follow_pixels", augmentation(step))


def corner_and_size(value, transform):
    ends = transform.apply(tf.cumsum(value))
    return tf.stack([tf.reduce_min(ends, 0), tf.abs(ends[1] - ends[0])])


@pytest.mark.parametrize(
    "place",
    [
        lambda points, transform: transform.apply(points),
        lambda points, transform: transform.apply(points[:, ::-1] + 0.5)[:, ::-1] - 0.5,
        lambda vectors, transform: transform.apply(vectors) - transform.apply(0 * vectors),
        corner_and_size,
    ],
    ids=["points", "row and column", "vectors", "corner and size"],
)
def test_sound_kinds_pass_whatever_their_numbers_mean(place):
    run("fields_follow_warps", format_with(place), **NO_BOXES)


def test_a_colour_step_that_depends_on_the_whole_picture_is_not_taken_for_a_move():
    def stretch(example):
        return example.map_pixels(lambda pixels: 255 - tf.image.adjust_contrast(pixels, 1.5))

    run("labels_follow_pixels", augmentation(stretch))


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

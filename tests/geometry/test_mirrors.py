"""Left and right parts change places exactly when the picture is mirrored, however a step goes about it."""

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support

POINTS = np.array([[[10, 5, 2], [30, 5, 1], [20, 15, 2]]], np.float32)
MIRRORED = [[[10, 5, 1], [30, 5, 2], [20, 15, 2]]]  # the left part is still the one on the left
FLIP, UPSIDE_DOWN = [[-1, 0, 40], [0, 1, 0]], [[1, 0, 0], [0, -1, 20]]


def start(pairs=((0, 1),)):
    return support.example(
        image=feedline.Image(np.zeros((20, 40, 3), np.uint8)),
        keypoints=feedline.Keypoints(POINTS, pairs=pairs),
        depths=feedline.Field([[1, 2, 3]], ("instances", "keypoints")),
    )


def by_sign(example, yes):
    return example.warp([[tf.where(yes, -1, 1), 0, tf.where(yes, 40, 0)], [0, 1, 0]])


def by_hand(example):
    return example.set(**{name: tf.gather(example[name], [1, 0, 2], axis=1) for name in ("keypoints", "depths")})


WAYS = {
    "warp alone": lambda each, yes: each.when(yes, lambda each: each.warp(FLIP)),
    "tensor matrix alone": by_sign,
    "negated homography": lambda each, yes: each.when(
        yes, lambda each: each.warp(-np.r_[FLIP, [[0, 0, 1]]], cut=False)
    ),
    "mirror after": lambda each, yes: each.when(yes, lambda each: each.warp(FLIP).mirror()),
    "mirror before": lambda each, yes: each.when(yes, lambda each: each.mirror().settle().warp(FLIP)),
    "settle in between": lambda each, yes: each.when(yes, lambda each: each.warp(FLIP).settle().mirror()),
    "mirror apart": lambda each, yes: by_sign(each, yes).settle().when(yes, feedline.Example.mirror),
    "take by hand": lambda each, yes: each.when(yes, lambda each: each.warp(FLIP).take("keypoints", [1, 0, 2])),
    "set by hand": lambda each, yes: each.when(yes, lambda each: by_hand(each.warp(FLIP))),
    "then two sound flips": lambda each, yes: by_sign(each, yes).settle().warp(FLIP).mirror().mirror().warp(FLIP),
}


@pytest.mark.parametrize("way", WAYS)
def test_parts_are_swapped_once(way):
    def made(yes):
        example = WAYS[way](start(), yes).settle().settle()
        return example["keypoints"][..., :2], example["depths"]

    for function in made, tf.function(made, autograph=False):
        for yes, depths in (True, [[2, 1, 3]]), (False, [[1, 2, 3]]):
            found = function(tf.constant(yes))
            np.testing.assert_allclose(found[0], POINTS[..., :2], atol=1e-4)
            assert found[1].numpy().tolist() == depths


def test_two_mirrors_are_a_turn_and_a_mirror_without_a_warp_stands():
    assert start().warp(FLIP).settle()["keypoints"].numpy().tolist() == MIRRORED
    assert start().warp(FLIP).warp(UPSIDE_DOWN).settle()["depths"].numpy().tolist() == [[1, 2, 3]]
    assert start().mirror().settle().warp(FLIP).mirror().settle()["depths"].numpy().tolist() == [[1, 2, 3]]


def test_parts_whose_sides_are_not_stated_stop_only_a_warp_that_mirrors():
    with pytest.raises(feedline.PluginError, match=r"without `example.mirror\(\)`.*format.pairs"):
        start(None).warp(FLIP).settle()
    drawn = tf.function(lambda yes: by_sign(start(None), yes).settle()["keypoints"], autograph=False)
    assert drawn(tf.constant(False)).numpy().tolist() == POINTS.tolist()
    with pytest.raises(tf.errors.InvalidArgumentError, match="mirrors parts"):
        drawn(tf.constant(True))


def test_an_example_without_sides_pays_no_op():
    def ops(example):
        made = tf.function(lambda yes: by_sign(example(), yes).settle().canvas.transform.matrix, autograph=False)
        return {op.type for op in made.get_concrete_function(tf.TensorSpec([], tf.bool)).graph.get_operations()}

    assert "MatrixDeterminant" in ops(start) - ops(lambda: start(pairs=()))

"""Left and right parts change places exactly when the picture is mirrored."""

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


WAYS = {
    "plain numbers": lambda each, yes: each.when(yes, lambda each: each.warp(FLIP)),
    "tensors": by_sign,
    "negated homography": lambda each, yes: each.when(
        yes, lambda each: each.warp(-np.r_[FLIP, [[0, 0, 1]]], cut=False)
    ),
    "then two more flips": lambda each, yes: by_sign(each, yes).settle().warp(FLIP).warp(FLIP),
}


@pytest.mark.parametrize("way", WAYS)
def test_parts_are_swapped_once(way):
    def made(yes):
        example = WAYS[way](start(), yes)
        return example["keypoints"][..., :2], example["depths"]

    for function in made, tf.function(made, autograph=False):
        for yes, depths in (True, [[2, 1, 3]]), (False, [[1, 2, 3]]):
            found = function(tf.constant(yes))
            np.testing.assert_allclose(found[0], POINTS[..., :2], atol=1e-4)
            assert found[1].numpy().tolist() == depths


def test_two_mirrors_are_a_turn():
    assert start().warp(FLIP)["keypoints"].numpy().tolist() == MIRRORED
    assert start().warp(FLIP).warp(UPSIDE_DOWN)["depths"].numpy().tolist() == [[1, 2, 3]]


def test_a_call_of_mirror_never_swaps_the_sides_back():
    assert start().warp(FLIP).mirror()["keypoints"].numpy().tolist() == MIRRORED
    with pytest.raises(feedline.PluginError, match=r"`example.mirror\(\)`.*Delete the call"):
        start().mirror()


def test_parts_whose_sides_are_not_stated_stop_only_a_warp_that_mirrors():
    with pytest.raises(feedline.ConfigError, match=r"format\.pairs"):
        start(None).warp(FLIP).settle()
    drawn = tf.function(lambda yes: by_sign(start(None), yes).settle()["keypoints"], autograph=False)
    assert drawn(tf.constant(False)).numpy().tolist() == POINTS.tolist()
    with pytest.raises(tf.errors.InvalidArgumentError, match="mirrors parts"):
        drawn(tf.constant(True))


def ops(change, **options):
    made = tf.function(lambda yes: change(start(**options), yes).canvas.transform.matrix, autograph=False)
    return [op.type for op in made.get_concrete_function(tf.TensorSpec([], tf.bool)).graph.get_operations()]


def test_an_example_without_sides_pays_no_op():
    assert "MatrixDeterminant" in set(ops(by_sign)) - set(ops(by_sign, pairs=()))


def test_steps_that_cannot_mirror_pay_no_op():
    steps = {name: {} for name in ("rotate", "affine", "perspective", "quarter_turn")}
    steps |= {name: {"size": [16, 24]} for name in ("resize", "scale_jitter", "random_resized_crop")}

    def change(example, yes):
        return support.changed(example.warp([[1, 0, tf.where(yes, 1, 2)], [0, 1, 0]]), steps)

    assert ops(change) == ops(change, pairs=())

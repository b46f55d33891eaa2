"""A function that is split gives what it gives for each row by itself."""

import gc

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.base.tensors import select
from feedline.base.tracing import never_waits, traced
from feedline.engine.plan.table import Table
from feedline.engine.run.row.vectorize.split import Split

COUNTS = [3, 0, 5, 1, 0, 2]
TABLE = tf.range(40.0)


def inputs(count):
    """Boxes [count, 4] and a matrix [3, 3], from ops that stay with each row."""
    seed = tf.stack([count, 7])
    draw = tf.raw_ops.StatelessRandomUniform
    boxes = tf.ensure_shape(draw(shape=tf.stack([count, 4]), seed=seed), [None, 4])
    return boxes, draw(shape=[3, 3], seed=seed + 1) + np.eye(3, dtype=np.float32)


def kept(boxes):
    return tf.gather(boxes, tf.where(boxes[:, 0] > 0.4)[:, 0])


CASES = {
    "broadcasting": lambda b, m: (
        b * m[0, 0] + [1.0, 2, 3, 4],
        b[:, :3] - m[:1],
        m * m[1],
        tf.where(m[0, 0] > 1.5, m, 0 * m),
    ),
    "one entry for all": lambda b, m: b - tf.concat([b, [[0.0] * 4]], 0)[:1],
    "slices": lambda b, m: (b[..., None, 1:], b[:2, 1], m[::-1, 1:], b[: tf.cast(m[0, 1] * 6, tf.int32) - 2]),
    "the first": lambda b, m: tf.where(tf.concat([m[1] > 0.5, [True]], 0))[0, 0],
    "stacks": lambda b, m: (
        tf.stack(tf.unstack(b, axis=1)[::-1], -1),
        tf.stack([m[0, 0], 2.0]),
        tf.split(b, [1, 3], 1),
    ),
    "joins": lambda b, m: (tf.concat([kept(b), tf.pad(m, [[0, 0], [0, 1]]), b], 0), tf.concat([b, b[:, :1]], -1)),
    "shapes": lambda b, m: (tf.shape(b), tf.size(kept(b)), tf.reshape(tf.reshape(b, [-1, 2]) + 1, [-1, 4]) + b),
    "gathers": lambda b, m: (
        tf.gather(b, [[0, 1], [2, 3]], axis=-1),
        tf.gather(m, tf.argmax(m, 1)),
        tf.gather(m, tf.argmin(m, 0), batch_dims=1),
        tf.gather(m, tf.cast(b[:, 0] * 3, tf.int32)),
        tf.gather(TABLE, tf.range(2, 2 + tf.size(b))),
    ),
    "a constant of no static length": lambda b, m: (tf.boolean_mask(TABLE, TABLE > 36), b),
    "padding": lambda b, m: (feedline.pad_or_clip(b, [4], -1), tf.pad(b, [[tf.size(kept(b)), 1], [0, 0]])),
    "reductions": lambda b, m: (
        tf.reduce_sum(b, 1),
        tf.reduce_prod(m, 0, keepdims=True),
        tf.reduce_max(m),
        tf.reduce_all(b > 0.1),
        tf.reduce_any(b > 0.9, 0),
        tf.reduce_sum(tf.cast(b > 0.5, tf.int32)),
    ),
    "matrices": lambda b, m: (tf.matmul(b[:, :3], tf.linalg.inv(m), transpose_b=True), m @ m, tf.linalg.det(m)),
    "choices": lambda b, m: (tf.one_hot(tf.argmax(m[0]), 3), tf.math.top_k(m, 2).indices, tf.reverse(b, [1])),
}


def split_and_run(case, counts):
    whole = traced(lambda count: case(*inputs(count)), tf.TensorSpec([], tf.int32))
    split = Split(whole, (), ragged=True)
    row = traced(lambda count: split.row([count]), tf.TensorSpec([], tf.int32))
    passed = [tf.stack(column) for column in zip(*(row(tf.constant(count)) for count in counts), strict=True)]
    specs = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in passed]
    return whole, row, traced(lambda passed: split.batch(split.branches(passed), [None]), specs)(passed)


@pytest.mark.parametrize("name", CASES)
def test_each_row_of_the_batch_is_what_the_row_gives(name):
    whole, row, results = split_and_run(CASES[name], COUNTS)
    for number, count in enumerate(COUNTS):
        for result, wanted in zip(results, tf.nest.flatten(whole(tf.constant(count))), strict=True):
            entries, starts = result if isinstance(result, tuple) else (result, None)
            found = entries[number] if starts is None else entries[starts[number] : starts[number + 1]]
            assert found.shape == wanted.shape
            np.testing.assert_allclose(np.float64(found), np.float64(wanted), rtol=1e-5, atol=1e-6)
    left = {op.type for op in row.graph.get_operations()} - {
        "Const",
        "Placeholder",
        "Identity",
        "NoOp",
        "Pack",
        "AddV2",
    }
    assert left <= {"StatelessRandomUniform", "RaggedTensorToVariant"}


@pytest.mark.parametrize(
    "case",
    [
        lambda b, m: tf.gather(b, 2),  # past the end of a row, where the next row's entries follow
        lambda b, m: b[2],
        lambda b, m: tf.reshape(b, [tf.size(b) // 4 + 1, 4]),
        lambda b, m: b + tf.concat([b, b], 0),
        lambda b, m: feedline.check(tf.size(b) > 8, "boxes", "too few") and m,
    ],
)
def test_the_batch_fails_where_a_row_would(case):
    with pytest.raises(tf.errors.InvalidArgumentError):
        split_and_run(case, [2, 5])


def test_an_op_without_a_rule_keeps_all_before_it_with_the_row():
    _, row, (result,) = split_and_run(lambda b, m: tf.exp(tf.abs(m)) - 1, [0, 1])
    types = {op.type for op in row.graph.get_operations()}
    assert {"Exp", "Abs"} <= types and "Sub" not in types
    np.testing.assert_allclose(result[1], np.expm1(inputs(1)[1]), rtol=1e-5)


def test_a_dataset_outlives_its_pipeline(always_vectorized):
    dataset = feedline.load("classification", ["image_size=[16,24]", "data.demo_records=4", "batch_size=2"]).dataset()
    gc.collect()
    assert next(iter(dataset))[0]["image"].shape == (2, 16, 24, 3)


@pytest.mark.parametrize("least", [0.0, 0.5, 1.0], ids=["all", "some", "none"])
def test_a_branch_beside_constants_runs_for_the_rows_that_take_it(least):
    def case(boxes, matrix):
        rare = matrix[0, 1] >= least
        first = tf.cond(rare, lambda: tf.exp(matrix[0] * TABLE[3]), lambda: tf.constant([7.0, 8, 9]))
        return first + 1, tf.cond(~rare, lambda: tf.constant(-1), lambda: tf.size(tf.unique(matrix[1]).y))

    _, row, (first, second) = split_and_run(case, COUNTS)
    matrices = np.array([inputs(count)[1] for count in COUNTS])
    rare = matrices[:, 0, 1] >= least
    assert least != 0.5 or 0 < rare.sum() < len(COUNTS)
    np.testing.assert_allclose(first, np.where(rare[:, None], np.exp(matrices[:, 0] * 3), [7, 8, 9]) + 1, rtol=1e-5)
    assert second.numpy().tolist() == np.where(rare, 3, -1).tolist()
    assert never_waits(row)


def test_equal_constants_are_one_op_unless_they_are_captured():
    first, second = tf.constant(3), tf.constant(3)
    function = traced(lambda x: (x + 5) * 5 + first * second, tf.TensorSpec([], tf.int32))
    assert [op.type for op in function.graph.get_operations()].count("Const") == 3
    assert function(tf.constant(1)) == 39


def test_a_choice_between_two_shapes_takes_no_branch():
    choose = traced(lambda first: select(first, tf.ones([80, 90]), tf.zeros([80, 70])), tf.TensorSpec([], tf.bool))
    assert never_waits(choose) and choose.structured_outputs.shape.as_list() == [80, None]
    assert [choose(tf.constant(first)).shape for first in (True, False)] == [(80, 90), (80, 70)]


def test_a_check_in_a_rare_branch_fails_the_batch_though_nothing_reads_its_result():
    def case(boxes, matrix):
        def checked():
            feedline.check(matrix[0, 0] < 0, "matrix", "it is positive")
            return tf.constant(2)

        tf.cond(tf.size(boxes) > 8, checked, lambda: tf.constant(1))
        return matrix

    assert split_and_run(case, [2, 1])[2][0].shape == (2, 3, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="it is positive"):
        split_and_run(case, [2, 5])


@pytest.mark.parametrize("experiment", ["classification", "detection"])
def test_the_rows_of_the_usual_experiments_have_no_branch(experiment, always_vectorized):
    (graph,) = feedline.load(experiment, ["image_size=[16,24]", "data.demo_records=4"])._graphs
    table = Table.of(graph.dataset.rows)
    assert never_waits(traced(lambda key: graph.function.for_row(key, table), graph.dataset.key_spec()))

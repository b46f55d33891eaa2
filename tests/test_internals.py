"""Other libraries' private names still do what Feedline uses them for."""

import argparse

import hydra
import pytest
import tensorflow as tf

from feedline.base import internals


def test_equal_constants_are_one_op():
    @tf.function
    def function():
        internals.share_constants(tf.compat.v1.get_default_graph())
        assert tf.constant(3) is tf.constant(3) is not tf.constant(4)
        return internals.new_op("AddV2", [tf.constant(3), tf.constant(4)], None)[0]

    assert function() == 7


def test_a_call_in_turn_takes_the_single_threaded_executor():
    def next_number(x):
        return x + 1

    inner = tf.function(next_number).get_concrete_function(tf.TensorSpec([]))

    def call(attributes):
        inner.add_to_graph(tf.compat.v1.get_default_graph())
        return internals.new_op(inner.name.decode(), [tf.constant(1.0)], attributes)[0]

    def run(attributes):
        rows = tf.data.Dataset.range(1)
        function = tf.function(
            lambda _: call(attributes), experimental_attributes={"experimental_ints_on_device": True}
        )
        types = {"output_types": [tf.float32], "output_shapes": [[]]}
        f = function.get_concrete_function(rows.element_spec)
        f.add_to_graph()
        made = tf.raw_ops.MapDataset(
            input_dataset=tf.data.experimental.to_variant(rows), other_arguments=[], f=f, **types
        )
        return next(iter(tf.data.experimental.from_variant(made, tf.TensorSpec([]))))

    assert run(internals.IN_TURN) == 2
    with pytest.raises(tf.errors.OpError, match="NO_SUCH"):  # so the attribute is read
        run(dict.fromkeys(internals.IN_TURN, tf.compat.v1.AttrValue(s=b"NO_SUCH")))


def test_an_unordered_function_gets_no_control_edges():
    def checks(attributes):
        function = tf.function(lambda x: (tf.debugging.Assert(x, [x]), x)[1], experimental_attributes=attributes)
        return function.get_concrete_function(tf.TensorSpec([], tf.bool)).graph.control_outputs

    assert checks({}) and not checks(internals.UNORDERED)


def test_a_marked_op_is_not_folded():
    config = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})

    def ops(mark):
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            mark((value := tf.sqrt(tf.constant([4.0, 9.0]))).op)
            options, seen = tf.compat.v1.RunOptions(output_partition_graphs=True), tf.compat.v1.RunMetadata()
            session.run(value + 1, options=options, run_metadata=seen)
        return {node.op for graph in seen.partition_graphs for node in graph.node}

    assert "Sqrt" in ops(internals.keep_unfolded) - ops(lambda op: None)


def test_a_dataset_can_refuse_to_be_serialised():
    dataset = tf.data.Dataset.range(2)
    assert callable(dataset._as_serialized_graph)
    internals.on_serialising(dataset, lambda **options: "refused")
    assert dataset._as_serialized_graph(allow_stateful=True) == "refused"


def test_eager_mode_inside_a_graph():
    with tf.Graph().as_default(), internals.eager_mode():
        assert tf.constant(2).numpy() == 2


@pytest.mark.slow
def test_only_our_iterators_are_closed(monkeypatch):
    ours, other = tf.data.Dataset.range(3), tf.data.Dataset.range(3)
    iterators = iter(ours.prefetch(1)), iter(other)
    monkeypatch.setattr(internals.gc, "get_objects", lambda: iterators)
    internals.close_iterators(lambda dataset: dataset is ours)
    assert not vars(iterators[0]) and next(iterators[1]) == 0


def test_a_config_is_seen_before_hydra_hands_it_on():
    seen = []
    with internals.checking_configs(seen.append), hydra.initialize(None, version_base="1.3"):
        assert hydra.compose(overrides=["+a=1"]).a == seen[0].a == 1


def test_a_help_text_need_not_be_a_string():
    with internals.any_help_text():
        assert argparse.ArgumentParser().add_argument("--a", help=(text := object())).help is text

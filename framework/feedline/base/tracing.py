"""Tracing functions and calling them from other graphs. Making ops is most of the time to the first batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.internals import IN_TURN, UNORDERED, new_op, share_constants


def graph_function(function: Callable[..., Any], **options: Any) -> Any:
    """A `tf.function` without AutoGraph, in whose graphs equal constants are one tensor."""

    @functools.wraps(function)
    def sharing(*arguments: Any) -> Any:
        if not tf.executing_eagerly():
            share_constants(tf.compat.v1.get_default_graph())
        return function(*arguments)

    return tf.function(sharing, autograph=False, **options)


def traced(function: Callable[..., Any], *specs: Any) -> Any:
    """A concrete function."""
    return graph_function(function).get_concrete_function(*specs)


def traced_flat(function: Callable[..., Any], *specs: Any) -> Any:
    """As `traced`, without branches or side effects other than checks. That spares TensorFlow's search for those."""

    def checked(*arguments: Any) -> Any:
        results, graph = function(*arguments), tf.compat.v1.get_default_graph()
        graph.control_outputs += [op for op in graph.get_operations() if op.type == "Assert"]
        return results

    return graph_function(checked, experimental_attributes=UNORDERED).get_concrete_function(*specs)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Graphs share one trace of the function for each kind of arguments. Eager calls run it as it is."""
    shared = graph_function(function)

    @functools.wraps(function)
    def call(*values: Any) -> Any:
        if tf.executing_eagerly():
            return function(*values)
        tensors = [each for each in tf.nest.flatten(values) if tf.is_tensor(each) or isinstance(each, np.ndarray)]
        return _call_of(shared.get_concrete_function(*values), tensors)

    return call


def called(function: Any, *arguments: Any, prunable: bool = False) -> Any:
    """The result of a concrete function. Called in the usual way, it would first go through the graph optimiser.

    A call runs even if nothing needs its result, unless it is `prunable`. That is only for functions that never fail.
    """
    if tf.executing_eagerly():
        return function(*arguments)
    # A session's optimiser moves other ops into a prunable call, branches among them.
    in_turn = not prunable and never_waits(function)
    return _call_of(function, tf.nest.flatten(arguments), prunable, IN_TURN if in_turn else {})


def never_waits(function: Any) -> bool:
    """Whether a concrete function can run its ops in turn on one thread, which costs less than scheduling each.

    An op that waits for other threads, as a branch or a call does, could then hold up the very pool that it waits for.
    """
    kinds = {op.type: op for op in function.graph.get_operations() if op.type not in ("Assert", "NoOp")}
    return all(hasattr(tf.raw_ops, kind) and (is_pure(op) or _reads_alone(op)) for kind, op in kinds.items())


def _reads_alone(op: tf.Operation) -> bool:
    """A dataset that calls no function needs no thread of the pool."""
    return "Dataset" in op.type and not _calls(op)


def _calls(op: tf.Operation) -> bool:
    return any(attribute.type in ("func", "list(func)") for attribute in op.op_def.attr)


def is_pure(op: tf.Operation) -> bool:
    """Whether a copy of it does the same, anywhere and any number of times."""
    return bool(op.outputs) and not (op.op_def.is_stateful or _calls(op))


@tf.autograph.experimental.do_not_convert
def _call_of(function: Any, arguments: Sequence[Any], prunable: bool = False, attributes: Any = None) -> Any:
    function.add_to_graph(tf.compat.v1.get_default_graph())
    inputs = list(map(tf.convert_to_tensor, [*arguments, *function.captured_inputs]))
    if prunable:
        types = [each.dtype for each in function.outputs]
        results = tf.raw_ops.StatelessCase(branch_index=0, input=inputs, Tout=types, branches=[function])
    else:
        results = new_op(function.name.decode(), inputs, attributes)
    for result, like in zip(results, function.outputs, strict=True):
        result.set_shape(like.shape)
    return tf.nest.pack_sequence_as(function.structured_outputs, results)


def needed(ops: Sequence[tf.Operation], last: Iterable[tf.Operation]) -> list[tf.Operation]:
    """Of some ops in the order of their making, those that the last ones need."""
    found = set(last)
    for op in reversed(ops):
        if op in found:
            found.update(op.control_inputs, (each.op for each in op.inputs))
    return [op for op in ops if op in found]


class Excerpt:
    """Some ops of a graph, with all that they need. Copying them is several times quicker than making them again."""

    def __init__(self, graph: tf.Graph, whole: Any, ops: Sequence[tf.Operation]) -> None:
        """`whole` is the graph's GraphDef."""
        self._graph, self._names = graph, {op.name for op in ops}
        self._definition = tf.compat.v1.GraphDef(versions=whole.versions, library=whole.library)
        self._definition.node.extend(node for node in whole.node if node.name in self._names)

    def copied(self, inputs: Mapping[tf.Operation, Any], outputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The outputs' twins in the current graph, where `inputs` stand for the placeholders."""
        graph = tf.compat.v1.get_default_graph()
        # TensorFlow forgets the Python that a graph's ops call, once that graph is gone.
        graph.kept = *getattr(graph, "kept", ()), self._graph
        given = {inner.op: outer for outer, inner in self._graph.captures} | dict(inputs)
        mapped = {op.outputs[0].name: tf.identity(new) for op, new in given.items() if op.name in self._names}
        made = tf.graph_util.import_graph_def(self._definition, mapped, [each.name for each in outputs])
        return [mapped.get(old.name, new) for old, new in zip(outputs, made or (), strict=True)]

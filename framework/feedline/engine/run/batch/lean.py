"""tf.data's `map`, `flat_map` and `interleave` for large functions, in datasets that are made anew for each batch.

The library's own methods look up the kernel of every op that a function can reach, each time a dataset starts, to see
whether it spans several devices. Where they think so, they optimise it and all that it calls, at each level of nesting.
That took a tenth of a row's time, and most of the time to the first batch. The functions here are marked as running on
one device, and the graph optimiser never sees them.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from feedline.base.tensors import specs_of
from feedline.base.tracing import graph_function, never_waits

Dataset: TypeAlias = tf.data.Dataset
_ONE_DEVICE = {"experimental_ints_on_device": True}  # on a CPU, this says nothing else


def mapped(dataset: Dataset, function: Callable[[Any], Any], at_once: int = 1, small: bool = True) -> Dataset:
    """`at_once` elements are worked on at a time.

    Only a function of `small` tensors runs in turn. Large ones would then be split among threads, at a fifth more work.
    """
    traced = _Function(function, dataset.element_spec)
    if at_once == 1:
        return traced.mapping(dataset, in_turn=small and never_waits(traced.concrete))
    options = {"num_parallel_calls": at_once, "deterministic": "true", "preserve_cardinality": True}
    return traced.applied(tf.raw_ops.ParallelMapDatasetV2, dataset, **options)


def flat_mapped(dataset: Dataset, function: Callable[[Any], Dataset]) -> Dataset:
    return _Function(function, dataset.element_spec).applied(tf.raw_ops.FlatMapDataset, dataset)


def interleaved(dataset: Dataset, function: Callable[[Any], Dataset], at_once: int, first_alone: bool) -> Dataset:
    """As `flat_mapped`, with `at_once` of the function's datasets running at a time. Each must have one element.

    Threads that start together each load the function for themselves. `first_alone` spares that, but reads the first
    element of `dataset` twice.
    """
    traced = _Function(function, dataset.element_spec)
    in_order = functools.partial(traced.applied, tf.raw_ops.FlatMapDataset)
    if at_once == 1:
        return in_order(dataset)
    options = {"cycle_length": at_once, "num_parallel_calls": at_once, "block_length": 1, "deterministic": "true"}
    # Without those that start ahead, the cores are idle a tenth of the time.
    buffers = {"buffer_output_elements": 2, "prefetch_input_elements": at_once}
    rest = dataset.skip(1) if first_alone else dataset
    rest = traced.applied(tf.raw_ops.ParallelInterleaveDatasetV4, rest, **options, **buffers)
    return in_order(dataset.take(1)).concatenate(rest) if first_alone else rest


def flat_mapped_on_demand(dataset: Dataset, make: Callable[[], Callable[[Any], Dataset]], spec: Any) -> Dataset:
    """As `flat_mapped`, but Python makes and traces the function only when an element comes. It gives `spec`."""
    given, lock = dataset.element_spec, threading.Lock()
    traced = functools.cache(lambda: _Function(make(), given))

    def run(*tensors: tf.Tensor) -> tf.Tensor:
        with lock:
            function = traced()
        element = Dataset.from_tensors(tf.nest.pack_sequence_as(given, tensors))
        return tf.data.experimental.to_variant(function.applied(tf.raw_ops.FlatMapDataset, element))

    def in_python(element: Any) -> tf.Tensor:
        return tf.ensure_shape(tf.py_function(run, tf.nest.flatten(element), tf.variant), [])

    # In turn, Python runs on the dataset's own thread, and so holds up none of the pool's.
    made = _Function(in_python, given).mapping(dataset, in_turn=True)
    return flat_mapped(made, lambda variant: tf.data.experimental.from_variant(variant, spec))


class _Function:
    """Of a dataset's elements, which have the spec `given`."""

    def __init__(self, function: Callable[[Any], Any], given: Any) -> None:
        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            result = function(tf.nest.pack_sequence_as(given, tensors))
            if isinstance(result, tf.data.Dataset):
                self._spec = result.element_spec
                return [tf.data.experimental.to_variant(result)]
            self._spec = specs_of(result := tf.nest.map_structure(tf.convert_to_tensor, result))
            return tf.nest.flatten(result)

        marked = graph_function(flat, experimental_attributes=_ONE_DEVICE)
        self.concrete = marked.get_concrete_function(*tf.nest.flatten(given))

    def mapping(self, dataset: Dataset, in_turn: bool) -> Dataset:
        options = {"use_inter_op_parallelism": not in_turn, "preserve_cardinality": True}
        return self.applied(tf.raw_ops.MapDataset, dataset, **options)

    def applied(self, op: Callable[..., tf.Tensor], dataset: Dataset, **options: Any) -> Dataset:
        self.concrete.add_to_graph(tf.compat.v1.get_default_graph() if not tf.executing_eagerly() else None)
        variant = op(
            input_dataset=tf.data.experimental.to_variant(dataset),
            other_arguments=self.concrete.captured_inputs,
            f=self.concrete,
            output_types=[each.dtype for each in tf.nest.flatten(self._spec)],
            output_shapes=[each.shape for each in tf.nest.flatten(self._spec)],
            **options,
        )
        result = tf.data.experimental.from_variant(variant, self._spec)
        result.kept = dataset, self.concrete  # with a function, TensorFlow forgets the Python that it calls
        return result

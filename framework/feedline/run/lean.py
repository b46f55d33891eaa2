"""tf.data's `map`, `flat_map` and `interleave` for large functions, in datasets that are made anew for each batch.

The library's own methods look up the kernel of every op that a function can reach, each time a dataset starts, to see
whether it spans several devices. Where they think so, they optimise it and all that it calls, at each level of nesting.
That took a tenth of a row's time, and most of the time to the first batch. The functions here are marked as running on
one device, and the graph optimiser never sees them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from feedline.tensors import specs_of
from feedline.tracing import graph_function, never_waits

Dataset: TypeAlias = tf.data.Dataset
_ONE_DEVICE = {"experimental_ints_on_device": True}  # on a CPU, this says nothing else


def mapped(dataset: Dataset, function: Callable[[Any], Any], at_once: int = 1) -> Dataset:
    """`at_once` elements are worked on at a time."""
    options = {"preserve_cardinality": True}
    if at_once == 1:
        return _applied(_map_in_turn, dataset, function, **options)
    return _applied(
        tf.raw_ops.ParallelMapDatasetV2, dataset, function, num_parallel_calls=at_once, deterministic="true", **options
    )


def flat_mapped(dataset: Dataset, function: Callable[[Any], Dataset], at_once: int = 1) -> Dataset:
    """With `at_once` above 1, so many of the function's datasets run at a time. Each must then have one element."""
    if at_once == 1:
        return _applied(tf.raw_ops.FlatMapDataset, dataset, function)
    options = {"cycle_length": at_once, "num_parallel_calls": at_once, "block_length": 1, "deterministic": "true"}
    buffers = {"buffer_output_elements": 2, "prefetch_input_elements": at_once}
    return _applied(tf.raw_ops.ParallelInterleaveDatasetV4, dataset, function, **options, **buffers)


def _map_in_turn(f: Any, **options: Any) -> tf.Tensor:
    return tf.raw_ops.MapDataset(f=f, use_inter_op_parallelism=not never_waits(f), **options)


def _applied(op: Callable[..., tf.Tensor], dataset: Dataset, function: Callable[[Any], Any], **options: Any) -> Dataset:
    specs = []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = function(tf.nest.pack_sequence_as(dataset.element_spec, tensors))
        if isinstance(result, tf.data.Dataset):
            specs.append(result.element_spec)
            return [tf.data.experimental.to_variant(result)]
        specs.append(specs_of(result := tf.nest.map_structure(tf.convert_to_tensor, result)))
        return tf.nest.flatten(result)

    marked = graph_function(flat, experimental_attributes=_ONE_DEVICE)
    concrete = marked.get_concrete_function(*tf.nest.flatten(dataset.element_spec))
    concrete.add_to_graph(tf.compat.v1.get_default_graph() if not tf.executing_eagerly() else None)
    variant = op(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=concrete.captured_inputs,
        f=concrete,
        output_types=[each.dtype for each in tf.nest.flatten(specs)],
        output_shapes=[each.shape for each in tf.nest.flatten(specs)],
        **options,
    )
    result = tf.data.experimental.from_variant(variant, specs[0])
    result.kept = dataset, concrete  # with a function, TensorFlow forgets the Python that it calls
    return result

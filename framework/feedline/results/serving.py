"""One graph of stock ops, from encoded images to results in their pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from feedline.base.tensors import specs_of
from feedline.plugin.kinds import Tensors
from feedline.results.decoding import Decoder
from feedline.results.new_images import Preprocessor
from feedline.results.way_back import NO_WAY_BACK


def serving_function(preprocessor: Preprocessor, predict: Callable[[Tensors], Any], decoder: Decoder) -> Any:
    """A `tf.function` of `images`. Its results keep their padding, and come with `source_size`."""

    def serve(images: tf.Tensor) -> Tensors:
        features = _each(preprocessor.row, images)
        results, sizes = decoder.decode(predict(features)), features["source_size"]
        if moving := {name: results[name] for name in decoder.moving(results)}:
            finite = tf.debugging.Assert(tf.reduce_all(tf.math.is_finite(features["transform"])), [NO_WAY_BACK])
            largest = tf.reduce_max(sizes, 0)

            def to_source(row: Tensors, transform: tf.Tensor, size: tf.Tensor) -> Tensors:
                moved = decoder.to_source(row, transform, size)
                return {name: _padded(value, largest - size) for name, value in moved.items()}

            with tf.control_dependencies([finite]):
                results |= _each(to_source, moving, tf.identity(features["transform"]), sizes)
        return results | {"source_size": sizes}

    return tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string, "images")], autograph=False)


def _each(function: Callable[..., Tensors], *batches: Any) -> Tensors:
    """Apply a function to each row of the batches, and stack the results."""
    rows = tf.nest.map_structure(lambda batch: tf.TensorSpec(batch.shape[1:], batch.dtype), batches)
    traced = tf.function(function, autograph=False).get_concrete_function(*rows)
    return tf.map_fn(lambda row: traced(*row), batches, fn_output_signature=specs_of(traced.structured_outputs))


def _padded(value: tf.Tensor, missing: tf.Tensor) -> tf.Tensor:
    """Maps at the size of their source are padded to that of the batch's largest. Only they have open dimensions."""
    sides = iter(tf.unstack(missing, 2))
    if value.shape.is_fully_defined():
        return value
    padded = tf.pad(value, [[0, next(sides) if size is None else 0] for size in value.shape])
    return tf.ensure_shape(padded, value.shape)

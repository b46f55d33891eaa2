"""One graph of stock ops, from encoded images to results in their pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from feedline.base.tensors import specs_of
from feedline.plugin.kinds import Tensors
from feedline.results.decoding import Decoder
from feedline.results.merging import each, merged
from feedline.results.new_images import Preprocessor
from feedline.results.way_back import NO_WAY_BACK


def serving_function(preprocessor: Preprocessor, predict: Callable[[Tensors], Any], decoder: Decoder) -> Any:
    """A `tf.function` of `images`. Its results keep their padding, and come with `source_size`."""

    def whole(file: tf.Tensor) -> Tensors:
        """The rows of an image pass the network one by one, so that a large one needs little memory."""

        def predicted(number: tf.Tensor) -> Tensors:
            features = {name: value[None] for name, value in preprocessor.row(file, number, counts).items()}
            scored = {name: value[0] for name, value in decoder.scored(predict(features)).items() if value.shape.rank}
            return scored | {name: features[name][0] for name in ("transform", "source_size")}

        counts = preprocessor.counts(file)
        rows = each(predicted, tf.range(tf.reduce_prod(counts)))
        transforms, size = rows.pop("transform"), rows.pop("source_size")[0]
        tf.debugging.Assert(tf.reduce_all(tf.math.is_finite(transforms)), [NO_WAY_BACK])
        return merged(decoder, rows, transforms, size) | {"source_size": size}

    def serve(images: tf.Tensor) -> Tensors:
        if preprocessor.splitting:
            return _each_padded(whole, images)
        features = each(preprocessor.row, images)
        results, sizes = decoder.decode(predict(features)), features["source_size"]
        if moving := {name: results[name] for name in decoder.moving(results)}:
            finite = tf.debugging.Assert(tf.reduce_all(tf.math.is_finite(features["transform"])), [NO_WAY_BACK])
            largest = tf.reduce_max(sizes, 0)

            def to_source(row: Tensors, transform: tf.Tensor, size: tf.Tensor) -> Tensors:
                moved = decoder.to_source(row, transform, size)
                return {name: _padded(value, largest - size) for name, value in moved.items()}

            with tf.control_dependencies([finite]):
                results |= each(to_source, moving, tf.identity(features["transform"]), sizes)
        return results | {"source_size": sizes}

    return tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string, "images")], autograph=False)


def _each_padded(function: Callable[[tf.Tensor], Tensors], images: tf.Tensor) -> Tensors:
    """Apply a function to each image, and stack the results, padded to the largest."""
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))
    specs = specs_of(traced.structured_outputs)

    def appended(batch: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        largest = tf.maximum(tf.shape(batch)[1:], tf.shape(row))
        parts = [
            tf.pad(part, tf.pad((largest - tf.shape(part)[1:])[:, None], [[1, 0], [1, 0]]))
            for part in (batch, row[None])
        ]
        return tf.ensure_shape(tf.concat(parts, 0), [None, *row.shape])

    def step(number: tf.Tensor, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        return number + 1, tf.nest.map_structure(appended, batch, traced(images[number]))

    empty = {name: tf.zeros([0, *(side or 0 for side in spec.shape)], spec.dtype) for name, spec in specs.items()}
    shapes = tf.TensorShape([]), {name: tf.TensorShape([None, *spec.shape]) for name, spec in specs.items()}
    return tf.while_loop(lambda number, _: number < tf.size(images), step, (tf.constant(0), empty), shapes)[1]


def _padded(value: tf.Tensor, missing: tf.Tensor) -> tf.Tensor:
    """Maps at the size of their source are padded to that of the batch's largest. Only they have open dimensions."""
    sides = iter(tf.unstack(missing, 2))
    if value.shape.is_fully_defined():
        return value
    padded = tf.pad(value, [[0, next(sides) if size is None else 0] for size in value.shape])
    return tf.ensure_shape(padded, value.shape)

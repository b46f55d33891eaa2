"""Calling a library's decoder from a format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import feedline


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and not value.ndim


def checked_call(
    function: Callable[..., Sequence[Any]], inputs: Sequence[tf.Tensor], key: str | None, specs: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    """The results of a function of bytes and arrays. A `DataError` from it makes the record bad."""

    def call(*values: Any) -> list[Any]:
        try:
            # An eager call gets a file as an array.
            return [b"", *function(*(each.item() if _is_text(each) else each for each in values))]
        except feedline.DataError as error:
            blanks = (b"" if spec.dtype == tf.string else np.zeros((), spec.dtype.name) for spec in specs)
            return [str(error).encode(), *blanks]

    problem, *results = tf.numpy_function(call, inputs, [tf.string, *(spec.dtype for spec in specs)], stateful=False)
    problem.set_shape([])
    with tf.control_dependencies(feedline.check(problem == "", key, "{}", problem)):
        return [tf.ensure_shape(result, spec.shape) for result, spec in zip(results, specs, strict=True)]

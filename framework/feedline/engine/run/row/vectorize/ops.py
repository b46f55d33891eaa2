"""The ops that a batch needs most. TensorFlow's own functions take three times as long to make one."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.base.internals import new_op


def op(kind: str, *inputs: Any, **attributes: bool | int | tf.DType) -> tf.Tensor:
    """The last output of an op. Whole numbers among its inputs become int32."""
    tensors = [each if isinstance(each, tf.Tensor) else tf.constant(each) for each in inputs]
    return new_op(kind, tensors, {name: _attribute(value) for name, value in attributes.items()})[-1]


def _attribute(value: bool | int | tf.DType) -> Any:
    if isinstance(value, tf.DType):
        return tf.compat.v1.AttrValue(type=value.as_datatype_enum)
    return tf.compat.v1.AttrValue(b=value) if isinstance(value, bool) else tf.compat.v1.AttrValue(i=value)


def cast(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tensor if tensor.dtype == dtype else op("Cast", tensor, DstT=dtype)


def expand_dims(tensor: tf.Tensor, axis: int) -> tf.Tensor:
    return op("ExpandDims", tensor, axis)


def gather(tensor: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return op("GatherV2", tensor, indices, 0)


def reshape(tensor: tf.Tensor, shape: list[int]) -> tf.Tensor:
    return op("Reshape", tensor, shape)


def ranges(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Each row's whole numbers from its start up to its end, one row after the other."""
    return op("RaggedRange", starts, ends, tf.constant(1, ends.dtype))


def require(ok: tf.Tensor) -> None:
    """Fails the batch where the row's op would have failed. Its rows are then tried singly, which names the fault."""
    passed = op("All", ok, list(range(ok.shape.rank))) if ok.shape.rank else ok
    tf.raw_ops.Assert(condition=passed, data=["a row fails"])

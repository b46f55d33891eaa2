"""Small tensor helpers that the engine and plugins share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.errors import RecordError

_CHEAP_TO_COPY = 4096
CPU = "CPU:0"
"""Where geometry runs. A GPU multiplies matrices in TF32, whose 11 bits miss by a pixel in 2,000."""
OWN_PYTHON = "feedline_python"
_CHECKS: ContextVar[list[object] | None] = ContextVar("checks", default=None)


def check(ok: Any, field: str | Sequence[str] | None, problem: str, *values: Any) -> list[tf.Operation]:
    """Declare the record bad unless all of `ok` is true.

    Each `{}` in `problem` takes one of `values`. A value with the shape of `ok` is shown at the first failure.
    Several names as `field` belong to the entries of the last axis of `ok`.
    Work that must not start on a bad record, such as a large allocation, takes the result as control dependencies.
    """
    ok = tf.convert_to_tensor(ok)
    if (noted := _CHECKS.get()) is not None:
        noted.append(field)
    if not tf.executing_eagerly():
        passed = ok if ok.shape.rank == 0 else tf.reduce_all(ok)
        data = [f"field {field!r}: {problem}", *values]
        return [tf.raw_ops.Assert(condition=passed, data=data, summarize=8)]
    if not ok.numpy().all():
        first = np.unravel_index(np.argmin(ok), ok.shape)
        shown = [_plain(value[first] if value.shape == ok.shape else value) for value in map(np.asarray, values)]
        name = field if isinstance(field, str | None) else field[int(first[-1])]
        raise RecordError(problem.format(*shown), name, shown[0] if shown else None)
    return []


@contextmanager
def noting_checks() -> Iterator[list[object]]:
    """The fields that are checked inside, apart from those inside a further such block."""
    token = _CHECKS.set(noted := [])  # type: ignore[var-annotated]
    try:
        yield noted
    finally:
        _CHECKS.reset(token)


def _plain(value: Any) -> object:
    value = np.asarray(value)
    if value.ndim:
        return [_plain(item) for item in value]
    item = value.item()
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return float(str(value)) if isinstance(item, float) else item  # float32 without its binary tail


@contextmanager
def eagerly_on_cpu() -> Iterator[None]:
    """For work on an example. A graph is left alone: a dataset's runs on the CPU, and any other is pinned whole."""
    with tf.device(CPU) if tf.executing_eagerly() else nullcontext():
        yield


def in_python(function: Callable[..., Any], inputs: Sequence[Any], dtypes: Any, shapes: Any) -> Any:
    """The engine's own call into Python. Its name tells it from a plugin's, whose results cannot be cached."""
    if not isinstance(dtypes, list):  # TensorFlow never frees a scalar that is returned outside a list
        return in_python(lambda *values: [function(*values)], inputs, [dtypes], [shapes])[0]
    results = tf.nest.flatten(tf.numpy_function(function, inputs, dtypes, stateful=False, name=OWN_PYTHON))
    for result, shape in zip(results, shapes, strict=True):
        result.set_shape(shape)
    return tuple(results)


def token_of(tensor: tf.Tensor) -> tf.Tensor:
    """A cheap number that needs the tensor. Work that no output depends on would be pruned."""
    first = tf.reshape(tensor, [-1])[:1]
    return tf.reduce_sum(tf.cast(tf.strings.length(first) if first.dtype == tf.string else first, tf.int64))


def specs_of(tensors: Any) -> Any:
    """The TensorSpec of each tensor in a nest."""
    return tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), tensors)


def zeros_of(specs: Any) -> Any:
    return tf.nest.map_structure(lambda spec: tf.zeros(spec.shape, spec.dtype), specs)


def dimension(tensor: tf.Tensor, axis: int) -> Any:
    """The length of an axis: a Python int where it is known while tracing, else an int32 tensor."""
    if (known := tensor.shape[axis]) is not None:
        return known
    return tf.size(tensor) if tensor.shape.rank == 1 else tf.unstack(tf.shape(tensor))[axis]  # slicing is slower


def pad_or_clip(tensor: Any, shape: Sequence[Any], value: Any = 0) -> tf.Tensor:
    """Keep the leading entries of each axis and fill up to `shape` with `value` (text: with "").

    A size of None leaves its axis alone, as do axes past the end of `shape`.
    """
    tensor = tf.convert_to_tensor(tensor)
    if len(shape) > tensor.shape.rank:
        raise ValueError(f"cannot fit a tensor of shape {tensor.shape} to the {len(shape)} sizes {list(shape)}")
    sizes = [*shape, *[None] * (tensor.shape.rank - len(shape))]
    if all(size is None for size in sizes):
        return tensor
    kept = tensor[tuple(slice(size) for size in sizes)]
    missing = [[0, 0 if size is None else size - dimension(kept, axis)] for axis, size in enumerate(sizes)]
    filler = "" if tensor.dtype == tf.string else tf.cast(value, tensor.dtype)
    padded = tf.pad(kept, missing, constant_values=filler)
    known = zip(sizes, tensor.shape, strict=True)
    padded.set_shape([old if size is None else tf.get_static_value(size) for size, old in known])
    return padded


def select(condition: tf.Tensor, chosen: Any, otherwise: Any) -> Any:
    """One of two values, which may differ in shape. Large tensors are passed on, not copied."""
    if chosen is otherwise or (isinstance(chosen, int) and isinstance(otherwise, int) and chosen == otherwise):
        return chosen
    chosen, otherwise = tf.convert_to_tensor(chosen), tf.convert_to_tensor(otherwise)
    entries = chosen.shape.num_elements()
    if entries is not None and entries <= _CHEAP_TO_COPY and chosen.shape == otherwise.shape:
        return tf.where(condition, chosen, otherwise)
    return either(condition, chosen, otherwise)


def either(condition: tf.Tensor, chosen: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    """`tf.where` would copy the tensor, and `tf.cond` would keep a function's ops from running in turn."""
    if tf.executing_eagerly():
        return chosen if condition else otherwise
    both = tf.stack([tf.raw_ops.OptionalFromValue(components=[each]) for each in (otherwise, chosen)])
    wrapped = tf.gather(both, tf.cast(condition, tf.int32))
    shape = chosen.shape.most_specific_compatible_shape(otherwise.shape)
    return tf.raw_ops.OptionalGetValue(optional=wrapped, output_types=[chosen.dtype], output_shapes=[shape])[0]


def split_shared(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[tuple[Any, ...], ...]:
    """The leading objects that two tuples share, and what remains of each."""
    count = 0
    while count < min(len(first), len(second)) and first[count] is second[count]:
        count += 1
    return first[:count], first[count:], second[count:]

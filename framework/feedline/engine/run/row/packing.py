"""An example as a list of tensors, so that it can leave the function that made it."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.example.example import Example

_PLAIN = (type(None), int, float, str, bytes, type, enum.Enum, np.ndarray, np.generic, tf.DType, tf.TensorShape)


class Opaque(Exception):
    """A field holds an object in which tensors could hide, such as a function."""


@dataclasses.dataclass(frozen=True)
class _Gap:
    """Where a tensor stood. `known` is its value, if later steps may make shapes of it."""

    known: Any
    dtype: tf.DType


class Packing:
    """`tensors` are those of a traced example whose values are not known while tracing."""

    def __init__(self, example: Example) -> None:
        self._example, self.tensors = example, list[tf.Tensor]()

        def gap(tensor: tf.Tensor) -> _Gap:
            if (known := tf.get_static_value(tensor)) is None:
                self.tensors.append(tensor)
            return _Gap(known, tensor.dtype)

        self._parts = _mapped({"fields": example.fields, "views": example.views, "counts": example.counts}, gap, {})

    def unpacked(self, tensors: Sequence[tf.Tensor]) -> Example:
        """The example with these tensors in place of its own."""
        given = iter(tensors)

        def filled(gap: _Gap) -> tf.Tensor:
            return next(given) if gap.known is None else tf.constant(gap.known, gap.dtype)

        return replace(self._example, **_mapped(self._parts, filled, {}))


def _mapped(value: Any, change: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    """The value with each tensor or gap in it changed. What was one object stays one, as `Example.when` needs."""
    if isinstance(value, _PLAIN):
        return value
    if id(value) not in seen:
        seen[id(value)] = change(value) if isinstance(value, tf.Tensor | _Gap) else _rebuilt(value, change, seen)
    return seen[id(value)]


def _rebuilt(value: Any, change: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    old: dict[Any, Any]
    if type(value) in (tuple, list):
        old = dict(enumerate(value))
    elif type(value) is dict:
        old = value
    elif dataclasses.is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type):
        old = vars(value)
    else:
        raise Opaque
    new = {key: _mapped(item, change, seen) for key, item in old.items()}
    if all(new[key] is item for key, item in old.items()):
        return value
    if not dataclasses.is_dataclass(value):
        return new if old is value else type(value)(new.values())
    vars(result := copy.copy(value)).update(new)
    return result

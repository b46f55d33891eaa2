"""How a fault's message gets out of a graph."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from feedline import errors
from feedline.base.tensors import in_python

_MESSAGE = re.compile(r"(\w+Error): (.*)\nTraceback|assertion failed: \[(\w+Error): (.*)\]")
_KINDS = "RecordError", "DataError", "PluginError", "ConfigError"


def fault_text(error: errors.Error) -> bytes:
    """An error as one line for `fail_with`."""
    kind = next((name for name in _KINDS if isinstance(error, getattr(errors, name))), "DataError")
    return f"{kind}: {' '.join(str(error).splitlines())}".encode(errors="replace")


def fail_with(text: tf.Tensor, python: bool) -> None:
    """Raise InvalidArgumentError in the graph, unless the text is empty. It starts with the kind of error.

    Raised from Python, the text stays as it is. Without Python, an Assert puts a backslash before each quote.
    """
    fine = text == ""
    if python:
        fine = tf.cond(fine, lambda: True, lambda: in_python(throw, [text], tf.bool, []))
    tf.raw_ops.Assert(condition=fine, data=[text])


def throw(text: bytes) -> bool:
    """For Python that a graph calls: raise the error that `fault_text` has made a line of."""
    kind, _, message = text.decode().partition(": ")
    # TensorFlow shows the class's name, and makes an InvalidArgumentError only of a ValueError.
    raise type(kind, (ValueError,), {"__module__": "feedline"})(message)


def fault_in(error: tf.errors.OpError) -> errors.Error | None:
    """The error that `fail_with` was given, out of all that TensorFlow wraps around it."""
    found = _MESSAGE.search(error.message)
    if not found or (kind := found[1] or found[3]) not in _KINDS:
        return None
    return getattr(errors, kind)(found[2] or re.sub(r"""\\([\\'"])""", r"\1", found[4]))


def message_of(error: tf.errors.OpError) -> str:
    """The fault's own message, if the error carries one, and else TensorFlow's."""
    return str(fault_in(error) or error.message)


@contextmanager
def raising_faults() -> Iterator[None]:
    """Raise a fault from a dataset as Feedline's error."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if (fault := fault_in(error)) is None:
            raise
        raise fault from None

"""Faults: whose they are, and how their messages get out of a graph."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from feedline.errors import ConfigError, RecordError, under_key
from feedline.plugin.kinds import Format

_MARK = "Feedline: "


@contextmanager
def stage(key: str) -> Iterator[None]:
    """A mistake is this stage's, even if it shows while a later plugin is prepared."""
    try:
        with under_key(key):
            try:
                yield
            except tf.errors.OperatorNotAllowedInGraphError as error:
                problem = "uses a tensor in `if`, `and` or `for`. Use `example.when` or TensorFlow ops."
                raise ConfigError(problem) from error
    except ConfigError as error:
        error.rooted = True
        raise


def explain(error: Exception, format: Format) -> RecordError:
    """TensorFlow's message without its graph jargon."""
    message = getattr(error, "message", "").rpartition("}} ")[2].partition("[Op:")[0].partition("\n")[0].strip()
    if isinstance(error, UnicodeDecodeError) or "Could not parse" in message:
        return RecordError(
            f"it is no tf.train.Example, which the format {format.name!r} needs. See `feedline inspect`."
        )
    if key := re.search(r"(?:Key|Feature|Feature list)[: ]+'?([^\s,']+?)'?[.,]?\s", message):
        hint = f"The format {format.name!r} expects another layout; `feedline inspect` shows this one."
        return RecordError(f"{message.removeprefix('Name: <unknown>, ').rstrip('.')}. {hint}", key[1])
    return RecordError(message)


def fail_with(message: tf.Tensor) -> None:
    """Raise InvalidArgumentError in the graph, unless the message is empty."""
    # An Assert would escape every accent and quote. This op repeats what it cannot convert as it is.
    number = tf.strings.to_number(tf.where(message == "", "0", "\n" + _MARK + message + "\n"))
    tf.raw_ops.Assert(condition=number == 0, data=[number])


def failure_in(error: tf.errors.OpError) -> str | None:
    """The message of `fail_with`, out of all that TensorFlow wraps around it."""
    return error.message.partition(f"\n{_MARK}")[2].partition("\n")[0] or None

"""The one wrapper around every call of a plugin. It says whose a fault is, and checks what comes back.

| Whose | Raised as |
|---|---|
| the config's: a step needs a field that is absent | ConfigError |
| the record's: `feedline.check`, reading, decoding, and any op that fails inside a format | RecordError |
| the plugin's: any other error, or a result that breaks the contract | PluginError |
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.base.tensors import eagerly_on_cpu
from feedline.base.tracebacks import plugin_line, through_library
from feedline.errors import Error, KeyedError, PluginError, RecordError, under_key
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.kind_faults import naming_bugs
from feedline.plugin.kinds import Format, Plugin, Target, Tensors, require_example

Kind = TypeVar("Kind", bound=Plugin)


@contextmanager
def calling(key: str, plugin: Plugin) -> Iterator[None]:
    """`key` is the plugin's place in the config. A fault is its own even if it shows while another is prepared."""
    try:
        with under_key(key):
            try:
                yield
            except Error:
                raise
            except Exception as error:
                raise _classified(error, plugin) from error
    except KeyedError as error:
        error.rooted = True
        raise


@contextmanager
def blaming_plugin() -> Iterator[None]:
    """For a plugin's function that runs on an example outside its own call: an op that fails there is its bug."""
    try:
        yield
    except tf.errors.OpError as error:
        raise PluginError(f"has a bug in what it measures: {plain_message(error)}.{plugin_line(error)}") from error


def prepared(key: str, plugin: Kind, data: Any) -> Kind:
    with calling(key, plugin):
        if not isinstance(result := plugin.prepare(data), Plugin) or result.kind != plugin.kind:
            raise PluginError(f"`prepare` must return the plugin, not {_shown(result)}. Is `return` missing?")
        return result


@eagerly_on_cpu()
def checked_example(key: str, plugin: Plugin, call: Callable[[], Any], given: Example | None = None) -> Example:
    """What a format makes, or what another plugin makes of `given`."""
    with calling(key, plugin):
        example = require_example(call())
        before = given.fields if given else {}
        changed = {name: found for name, found in example.fields.items() if found is not before.get(name)}
        for name, found in changed.items():
            with naming_bugs(name, found):
                _check_field(name, found, example, last=isinstance(plugin, Target))
        if given is not None:  # in a format, lengths that differ are the record's fault
            _check_lengths(
                example, [name for name in changed if name not in before or _resized(changed[name], before[name])]
            )
        return example


def checked_batch(key: str, target: Target, features: Tensors, labels: Tensors) -> tuple[Tensors, Tensors]:
    """A target's `finish`."""
    with calling(key, target):
        record, result = features.get("record"), target.finish(features, labels)
        if not (isinstance(result, tuple | list) and len(result) == 2 and all(isinstance(e, Mapping) for e in result)):
            raise PluginError(f"`finish` must return (features, labels), not {_shown(result)}. Is `return` missing?")
        for name, value in (*result[0].items(), *result[1].items()):
            if not (tf.is_tensor(value) or isinstance(value, np.ndarray | np.generic | int | float)):
                raise PluginError(f"`finish` gives {name!r} as {_shown(value)}. It must be a tensor.")
        features, labels = ({name: _tensor(value) for name, value in each.items()} for each in result)
        made: Any = features.get("record", record)
        if record is not None and (made.dtype, made.shape) != (record.dtype, record.shape):
            raise PluginError("`finish` overwrites the feature 'record', which is the engine's. Choose another name.")
        return features, labels


def _tensor(value: Any) -> Any:
    return value if tf.is_tensor(value) else tf.convert_to_tensor(value)


def _check_field(name: str, found: Any, example: Example, last: bool) -> None:
    """After a target nothing moves a field any more, so a target may give it any type."""
    if not isinstance(found, Field):
        raise PluginError(f"gives {name!r} as {_shown(found)}. Wrap it in a field, such as `feedline.Field(value)`.")
    taken = (
        name == "record" or (name == "transform" and example.views) or name in (f"count_{n}" for n in example.counts)
    )
    if taken and found.role == "feature":
        raise PluginError(f"adds a feature called {name!r}, which batches use themselves. Choose another name.")
    if not last and (wanted := found.wanted()):
        value = f"{found.value.dtype.name} {found.value.shape}"
        raise PluginError(f"gives {name!r} as {value}, but {type(found).__name__} on the axes {found.axes} {wanted}.")


def _resized(new: Field, old: Field) -> bool:
    return new.value is not old.value or new.axes != old.axes


def _check_lengths(example: Example, changed: list[str]) -> None:
    """Fields that a plugin left alone agree with each other, so a step that only warps costs no op."""
    for axis in example.axes:
        # A field that is as long as its padded axis has been padded already.
        size = example.sizes.get(axis)
        fields = {name: found for name, found in example.fields.items() if axis in found.axes}
        fields = {
            name: found
            for name, found in fields.items()
            if size is None or found.value.shape[found.axes.index(axis)] is None
        }
        if not set(fields) & set(changed):
            continue
        (first, reference), *others = fields.items()
        kept = next((name for name in fields if name not in changed), first)
        length = reference.length(axis)
        for name, found in others:
            if name in changed or (name == kept and first in changed):
                _require_length(found.fits(axis, length), axis, name, first, found.length, length)


def _require_length(
    agrees: Any, axis: str, name: str, first: str, length_of: Callable[[str], Any], length: Any
) -> None:
    remedy = f"Use `example.keep` or `example.take`, which change all fields on the axis {axis!r}."
    if tf.is_tensor(agrees) and not tf.executing_eagerly():
        tf.raw_ops.Assert(condition=agrees, data=[f"{name!r} and {first!r} differ in length. {remedy}"])
    elif not agrees:
        raise PluginError(
            f"leaves {name!r} with {int(length_of(axis))} {axis}, but {first!r} with {int(length)}. {remedy}"
        )


def _classified(error: Exception, plugin: Plugin) -> Error:
    if isinstance(error, tf.errors.OperatorNotAllowedInGraphError):
        problem = "uses a tensor in `if`, `and` or `for`. Use `example.when` or TensorFlow ops."
        return PluginError(f"{problem}{plugin_line(error)}")
    if isinstance(plugin, Format) and _depends_on_the_record(error):
        return unparsed(error, plugin)
    reason = plain_message(error) if isinstance(error, tf.errors.OpError) else f"{type(error).__name__}: {error}"
    return PluginError(f"the {plugin.kind} {plugin.name!r} has a bug: {reason.rstrip('.')}.{plugin_line(error)}")


def _depends_on_the_record(error: Exception) -> bool:
    """Whether it came from an op, or from Python that an op calls, with real values. Tracing found no fault there."""
    if not tf.executing_eagerly() or isinstance(error, NameError | AttributeError | ImportError | TypeError):
        return False
    return isinstance(error, tf.errors.OpError) or through_library(error)


def unparsed(error: Exception, format: Format) -> RecordError:
    """The fault of a record on which one of a format's ops failed."""
    message = plain_message(error)
    if isinstance(error, UnicodeDecodeError) or "Could not parse" in message:
        return RecordError(
            f"it is no tf.train.Example, which the format {format.name!r} needs. See `feedline inspect`."
        )
    if key := re.search(r"(?:Key|Feature|Feature list|for feature)[: ]+'?([^\s,']+?)'?[.,:]?\s", message):
        hint = f"The format {format.name!r} expects another layout; `feedline inspect` shows this one."
        return RecordError(f"{message.removeprefix('Name: <unknown>, ').rstrip('.')}. {hint}", key[1])
    return RecordError(message or f"{type(error).__name__}: {error}")


def plain_message(error: Exception) -> str:
    """TensorFlow's message without its graph jargon."""
    return getattr(error, "message", "").rpartition("}} ")[2].partition("[Op:")[0].partition("\n")[0].strip()


def _shown(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"

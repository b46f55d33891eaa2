"""Naming the field in errors from a kind's hooks, since a kind does not know what its field is called."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import tensorflow as tf

from feedline.base.tracebacks import plugin_line
from feedline.errors import ConfigError, Error, PluginError
from feedline.example.field import Field

Kind = TypeVar("Kind", bound=Field)
Result = TypeVar("Result")


@contextmanager
def naming_bugs(name: str, found: Field) -> Iterator[None]:
    """An error in a hook of a plugin's kind becomes a PluginError. Ops and decoding fail by the record's fault."""
    try:
        yield
    except (Error, tf.errors.OpError, UnicodeDecodeError):
        raise
    except Exception as error:
        if type(found).__module__.startswith("feedline."):  # the step that gave it a wrong value is at fault
            raise
        reason = f"{type(error).__name__}: {error}".rstrip(".: ")
        problem = f"the kind {type(found).__name__} of the field {name!r} has a bug: {reason}.{plugin_line(error)}"
        raise PluginError(problem) from error


@contextmanager
def naming_refusals(name: str, found: Field) -> Iterator[None]:
    try:
        with naming_bugs(name, found):
            yield
    except ConfigError as error:
        error.problem = f"the field {name!r} ({type(found).__name__}) cannot follow this step: {error.problem}"
        raise


def of_each(fields: Mapping[str, Kind], hook: Callable[[Kind], Result]) -> dict[str, Result]:
    """What a hook gives for each field."""
    return by_name(fields, lambda _, found: hook(found))


def by_name(fields: Mapping[str, Kind], hook: Callable[[str, Kind], Result]) -> dict[str, Result]:
    """As `of_each`, for a hook that takes the field's name too."""
    results = {}
    for name, found in fields.items():
        with naming_bugs(name, found):
            results[name] = hook(name, found)
    return results

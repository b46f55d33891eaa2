"""The errors that a user's mistake raises."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Error(Exception):
    """A mistake in a config or in the data. The message says where it is and how to fix it."""


class ConfigError(Error):
    """A config that cannot work. `key` is relative: the engine puts the plugin's own path before it."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.key = key
        self.rooted = False  # the key starts at the top of the config

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}" if self.key else self.problem


class PluginError(ConfigError):
    """A bug in a plugin: it raised an error of its own, or returned what its contract rules out.

    Skipping bad records never hides one, and the matrix counts it as a failure.
    """


class DataError(Error):
    """Files or records that cannot be used."""


@dataclass(eq=False)
class RecordError(DataError):
    """A fault in one record. Whoever learns more about its place fills that in on the way up."""

    problem: str
    field: str | None = None
    value: object = None
    file: str | None = None
    index: int | None = None
    source_id: str | None = None
    record = -1  # its number in its dataset, for the engine
    serialized = b""  # the record, if it could be read

    def __str__(self) -> str:
        place = [
            self.file,
            None if self.index is None else f"record {self.index}",
            self.source_id and f"source id {self.source_id!r}",
            self.field and f"field {self.field!r}",
        ]
        return ": ".join(filter(None, [", ".join(filter(None, place)), self.problem]))


@contextmanager
def under_key(key: str) -> Iterator[None]:
    """Put `key` before the key of any ConfigError raised inside."""
    try:
        yield
    except ConfigError as error:
        if not error.rooted:
            error.key = ".".join(filter(None, [key, error.key]))
        raise


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """The message for a name that is not among `choices`, with the nearest ones first."""
    names = sorted(map(str, choices))
    nearest = difflib.get_close_matches(str(name).lower(), names, n=3)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names) or '(none)'}."

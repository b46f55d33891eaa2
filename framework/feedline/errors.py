"""The errors that a user's mistake raises."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Error(Exception):
    """A mistake in a config or in the data. The message says where it is and how to fix it."""


class KeyedError(Error):
    """An error that belongs to a place in the config."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        """What is wrong, and how to mend it."""
        self.key = key
        """The option at fault. A plugin gives its own option's name, and the engine puts the plugin's path before it.
        """
        self.rooted = False  # the key starts at the top of the config

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}" if self.key else self.problem


class ConfigError(KeyedError):
    """A config that cannot work. Raise it in a plugin as `ConfigError(problem, key)`."""


class PluginError(KeyedError):
    """A bug in a plugin: it raised an error of its own, or returned what its contract rules out.

    Skipping bad records never hides one, and the matrix counts it as a failure.
    """


class DataError(Error):
    """Files or records that cannot be used."""


@dataclass(eq=False)
class RecordError(DataError):
    """One record that cannot be used. Its message names the file, the record and the field, as far as known."""

    problem: str
    """What is wrong, and how to mend it."""
    field: str | None = None
    """The record's key, or the field, that holds the bad value."""
    value: object = None
    """That value."""
    file: str | None = None
    """The record's file. The engine fills in this and the next two."""
    index: int | None = None
    """The record's number in its file, from 0."""
    source_id: str | None = None
    """The id that the record gives itself, such as its image's file name."""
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
    """Put `key` before the key of any ConfigError or PluginError raised inside."""
    try:
        yield
    except KeyedError as error:
        if not error.rooted:
            error.key = ".".join(filter(None, [key, error.key]))
        raise


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """The message for a name that is not among `choices`, with the nearest ones first."""
    names = sorted(map(str, choices))
    nearest = difflib.get_close_matches(str(name).lower(), names, n=3)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names) or '(none)'}."

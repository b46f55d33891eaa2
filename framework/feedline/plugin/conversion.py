"""What an importer returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import RecordError

Made = bytes | Mapping[str, Any] | RecordError


class Deferred(NamedTuple):
    """Stands for one of a `Conversion`'s records. After a change to other files, the cached one is used again.

    A record that adds to the conversion's `notes` is made every time.
    """

    make: Callable[[], Made]
    """Makes the record."""
    files: Sequence[Path]
    """All that it reads."""
    context: str
    """All else that decides the record, such as the names of the classes. The importer's options need no mention."""


@dataclass(frozen=True)
class Conversion:
    """A dataset as records. All fields but `records` and `count` are read after the last record."""

    records: Iterable[Made | Deferred]
    """Made one at a time: serialised, or as dicts for `feedline.serialize`. In a dict, a `Path` stands for what
    `Importer.load_file` reads from that file. Read in place, a dataset keeps only the rest in the cache.
    A `RecordError` with its `file` stands for a bad record: `convert` stops there, and in place it can be skipped."""
    count: int
    """How many there will be."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text files for `feedline convert` to write beside them, by name."""
    overrides: Sequence[str] = ()
    """What `feedline train` needs besides `data.files`. `{out}` stands for the folder that `feedline convert`
    writes. In place, `layout` takes the place of such overrides."""
    notes: Counter[str] = field(default_factory=Counter)
    """Counts of all that was changed or left out."""
    inputs: Sequence[Path] | None = None
    """The label files that were read and the folders that were listed. Labels that were cached are read again when one
    of these changes, or SOURCE, an option that is a path, or a file in a record. Unset: all that lies under SOURCE."""
    totals: Counter[str] = field(default_factory=Counter)
    """Counts of what was found and of what was used, which `convert` prints. `notes` explain the difference."""
    layout: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the records hold, such as the names of their classes, as `Source.layout` gives it."""

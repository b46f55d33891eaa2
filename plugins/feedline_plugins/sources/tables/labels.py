"""What a dataset's tables say of each file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.tables.boxes import BoxColumns
from feedline_plugins.sources.tables.classes import ClassColumns
from feedline_plugins.sources.tables.entries import Entry, Listing
from feedline_plugins.sources.tables.sheet import Row, is_blank, number_in

_EXACT = 2**24  # float32 holds no larger whole number exactly


@dataclass(frozen=True)
class Labels:
    """The tables that have labels. They share their columns, so that all splits mean the same."""

    listings: list[Listing]
    classes: ClassColumns
    boxes: BoxColumns | None

    @property
    def entries(self) -> list[Entry]:
        return [entry for listing in self.listings for entry in listing.entries]

    def by_split(self) -> dict[str, list[Entry]]:
        """A test split whose labels are all withheld is left out."""
        splits: dict[str, list[Entry]] = {}
        for entry in self.entries:
            splits.setdefault(entry.split, []).append(entry)
        columns = [*self.classes.names, *(self.boxes.names if self.boxes else ())]
        withheld = (entry.row[name] in ("", "-1", "-1.0") for entry in splits.get("test", ()) for name in columns)
        if columns and len(splits) > 1 and all(withheld):
            splits.pop("test", None)
        if "" in splits and len(splits) > 1:
            if "train" in splits:
                problem = "belongs to no split, unlike other rows. Give it one, or name one table as the source."
                raise feedline.DataError(f"{splits[''][0].row.place} {problem}")
            splits["train"] = splits.pop("")
        return splits

    def class_lists(self) -> Iterator[list[str]]:
        """Of each row. One that cannot be read is named with its record."""
        for entry in self.entries if self.classes.names else ():
            with suppress(feedline.DataError):
                yield self.classes.read(entry.row)

    def further(self) -> dict[str, bool]:
        """The other columns, each with whether it holds numbers. Ids such as 007 stay text."""
        used = {*self.classes.names, *(self.boxes.names if self.boxes else ())}
        rows = [entry.row for entry in self.entries]
        names = {name: None for listing in self.listings for name in listing.free if name not in used}
        return {name: all(_is_number(cell) for row in rows for cell in _values(row, name)) for name in names}


def further_values(row: Row, columns: dict[str, bool]) -> dict[str, Any]:
    found = {name: _values(row, name) for name in columns}
    return {name: list(map(number_in if columns[name] else str, own)) for name, own in found.items() if own}


def by_file(entries: Sequence[Entry], ledger: Ledger) -> list[list[Entry]]:
    """The rows of each file. They must come from one table."""
    groups: dict[Any, list[Entry]] = {}
    for entry in entries:
        group = groups.setdefault(entry.files[0] if len(entry.files) == 1 else str(entry.row[entry.column]), [])
        if group and group[0].row.path != entry.row.path:
            raise feedline.DataError(
                f"both {group[0].row.path} and {entry.row.path} label {entry.path.name}. Name one of them as the "
                f"source, if need be with the files' folder in {option('images')}."
            )
        group.append(entry)
    for table in {entry.row.path for entry in entries}:
        ledger.use(table)
    return list(groups.values())


def from_folders(files: Sequence[Path], root: Path, labels: Labels, split: str) -> list[Entry]:
    """Rows for a split that no table lists, if its folders are named for the tables' classes, as in Tiny ImageNet."""
    known = {name for own in labels.class_lists() for name in own}
    folders = [path.relative_to(root).parts[1:-1][:1] for path in files]
    if labels.boxes or len(labels.classes.names) != 1 or not (all(folders) and known & {each[0] for each in folders}):
        return []
    rows = (Row(path, 0, {labels.classes.names[0]: own[0]}) for path, own in zip(files, folders, strict=True))
    return [Entry(row, "", [row.path], split) for row in rows]


def _values(row: Row, column: str) -> list[Any]:
    cell = row[column]
    return [each for each in cell if each is not None] if isinstance(cell, list) else [] if is_blank(cell) else [cell]


def _is_number(cell: Any) -> bool:
    number = number_in(cell)
    return number is not None and not re.match(r"0\d", cell) and (abs(number) <= _EXACT or not cell.isdecimal())

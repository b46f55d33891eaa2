"""Which file a cell names, and which column does so."""

from __future__ import annotations

import functools
import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.importing.ledger import option
from feedline_plugins.sources.importing.splits import split_in
from feedline_plugins.sources.tables.sheet import Sheet, number_in

_TRIED = 200  # rows


class Finder:
    """A cell may be a file's name with or without its suffix, or a path, even one of another machine."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._depth, self._by_end = len(root.parts), dict[tuple[str, ...], list[Path]]()
        folded = functools.cache(lambda folders: tuple(map(_folded, folders)))
        for path in (files := list(files)):
            folders = folded(path.parts[self._depth : -1])
            for name in {whole := _folded(path.name), os.path.splitext(whole)[0]}:
                for start in range(len(folders) + 1):
                    self._by_end.setdefault((*folders[start:], name), []).append(path)
        self.split_of, self._best = functools.cache(self._split_of), functools.cache(self._best_of)
        self._splits = set(map(self.split_of, {path.parent for path in files}))

    def names_file(self, cell: Any) -> bool:
        return bool(self._end(cell))

    def is_whole(self, cell: Any) -> bool:
        """Whether the cell's folders and the file's agree as far as both go."""
        if not (end := self._end(cell)):
            return False
        return len(end) in (len(_parts(cell)), len(self._by_end[end][0].parts) - self._depth)

    def find(self, cell: Any, table: Path | None = None, split: str = "") -> list[Path]:
        """The files that fit best. `split` is that of the row or of its table."""
        found = self._best(end, table, split if len(end) == 1 else "") if (end := self._end(cell)) else []
        return (len(found) == 2 and [path for path in found if cell.endswith((path.name, path.stem))]) or found

    def _end(self, cell: Any) -> tuple[str, ...]:
        """The longest end of a path that some file has too."""
        parts = _parts(cell) if isinstance(cell, str) else ()
        return next((parts[start:] for start in range(len(parts)) if parts[start:] in self._by_end), ())

    def _best_of(self, end: tuple[str, ...], table: Path | None, split: str) -> list[Path]:
        found = self._by_end[end]
        if split and split in self._splits:  # `1` in train.csv is never test/1.jpg
            found = [path for path in found if self.split_of(path.parent) in (split, "")]
        if len(found) < 2 or table is None:
            return found

        def fit(path: Path) -> tuple[bool, ...]:
            below = path.parts[: len(table.parts) - 1] == table.parts[:-1]
            beside = len(path.parts) - len(table.parts) == len(end) - 1
            return below, below and beside, bool(split) and self.split_of(path.parent) == split

        best = max(map(fit, found))
        return [path for path in found if fit(path) == best]

    def column(self, sheet: Sheet, among: Sequence[str]) -> str | None:
        """The one whose cells name files. Row numbers and class ids may do so by chance, where files are numbered."""
        rows = sheet.rows[:: max(len(sheet.rows) // _TRIED, 1)]
        found = {column: [self.find(row[column])[:1] for row in rows] for column in among}
        counts = {column: len({each[0] for each in own if each}) for column, own in found.items()}
        likely = [column for column in among if counts[column] and 2 * counts[column] > max(counts.values())]
        likely = [column for column in likely if any(number_in(row[column]) is None for row in rows)] or likely
        if others := [column for column in likely if found[column] != found[likely[0]]]:
            raise feedline.DataError(
                f"{sheet.path}: both the column {likely[0]!r} and {others[0]!r} name files. "
                f"Choose one with {option('file')}."
            )
        return max(likely, key=lambda column: len(str(rows[0][column])), default=None)  # a path says more than an id

    def _split_of(self, folder: Path) -> str:
        return next(filter(None, map(split_in, folder.parts[self._depth :])), "")


def _parts(cell: str) -> tuple[str, ...]:
    return tuple(part for part in _folded(cell).replace("\\", "/").split("/") if part.strip("."))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()

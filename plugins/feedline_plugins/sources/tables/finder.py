"""Which file a cell names, and which column does so."""

from __future__ import annotations

import functools
import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.importing.files import shared_start
from feedline_plugins.sources.importing.ledger import option
from feedline_plugins.sources.importing.splits import split_of_folder
from feedline_plugins.sources.tables.sheet import Sheet, number_in

_TRIED = 200  # rows


class Finder:
    """A cell may be a file's name with or without its suffix, or a path, even one of another machine."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._depth, self._by_name = len(root.parts), dict[str, list[Path]]()
        for path in (files := list(files)):
            for name in {whole := _folded(path.name), os.path.splitext(whole)[0]}:
                self._by_name.setdefault(name, []).append(path)
        folders = {path.parent for path in files}
        self._folders = {_folded(part) for folder in folders for part in folder.parts[self._depth :]}
        self.split_of = functools.cache(self._split_of)
        self._splits = set(map(self.split_of, folders))

    def names_file(self, cell: str) -> bool:
        return bool(self.find(cell))

    def find(self, cell: Any, table: Path | None = None, split: str = "") -> list[Path]:
        """The files that fit best. `split` is that of the row or of its table."""
        if not isinstance(cell, str):
            return []
        *folders, name = _folded(cell).replace("\\", "/").split("/")
        found = self._by_name.get(name, [])
        if folders and folders[-1] in self._folders:
            found = [path for path in found if _folded(path.parent.name) == folders[-1]]
        if split and split in self._splits and not folders:  # `1` in train.csv is never test/1.jpg
            found = [path for path in found if self.split_of(path.parent) != "test" or split == "test"]
        if len(found) < 2:
            return found

        def fit(path: Path) -> tuple[int, ...]:
            shared = shared_start(folders[::-1], [_folded(part) for part in path.parts[-2::-1]])
            beside = table is not None and len(path.parts) - len(table.parts) == len(folders)
            below = table is not None and path.is_relative_to(table.parent)
            exact = cell.endswith((path.name, path.stem))
            return shared, below, beside and below, bool(split) and self.split_of(path.parent) == split, exact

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
                f"Choose one with {option('file', likely[0])}."
            )
        return max(likely, key=lambda column: len(str(rows[0][column])), default=None)  # a path says more than an id

    def _split_of(self, folder: Path) -> str:
        return next(filter(None, map(split_of_folder, folder.parts[self._depth :])), "")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()

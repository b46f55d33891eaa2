"""A table in CSV, TSV or JSON Lines, as rows of cells by their column."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import feedline
from feedline_plugins.sources.importing.files import read_text
from feedline_plugins.sources.importing.rows import read_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")  # 1,234 could be either of two
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null")
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(total|sum)s?:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    """A cell is text, or from JSON a list. An absent one is empty."""

    path: Path
    line: int
    cells: dict[str, Any]
    fault: str = ""

    def __getitem__(self, column: str) -> Any:
        return self.cells.get(column, "")

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, column: str, problem: str) -> feedline.DataError:
        return feedline.DataError(f"{self.place}, column {column!r}: {problem}")

    def listed(self, column: str) -> list[Any] | None:
        """The cell's list, also where it is written as text, such as `['a', 'b']`."""
        if not (isinstance(cell := self[column], str) and cell.startswith("[") and cell.endswith("]")):
            return cell if isinstance(cell, list) else None
        try:
            return yaml.load(cell, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) if cell.count("[") < 5000 else None
        except (yaml.YAMLError, RecursionError):
            return None


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: list[str]
    rows: list[Row]
    has_header: bool = True

    @staticmethod
    def read(path: Path, names_file: Callable[[str], bool], notes: Counter[str]) -> Sheet:
        """A first row that names a file is no header. The columns are then called 1, 2 and so on."""
        if path.suffix.lower() in (".jsonl", ".ndjson"):
            rows = list(_objects(path))
            return Sheet(path, list({column: None for row in rows for column in row.cells}), rows)
        found = read_rows(path)
        # Lines of one cell above the header are a title or a comment.
        start = next(
            (n for n, (_, cells) in enumerate(found[:20]) if sum(map(bool, cells)) > 1 and cells[0][:1] != "#"), 0
        )
        start = 0 if any(names_file(cell) for _, cells in found[:start] for cell in cells) else start
        notes.update(["lines above a table's header, left out"] * start)
        if not (found := found[start:]):
            return Sheet(path, [], [])
        header = found[0][1]
        pairs = zip(header, found[min(1, len(found) - 1)][1], strict=False)
        if not (has_header := not any(names_file(first) and names_file(second) for first, second in pairs)):
            header = [str(number) for number in range(1, len(header) + 1)]
        if twice := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
            raise feedline.DataError(f"{path} has the column {twice[0]!r} more than once. Rename or remove one.")
        rows = []
        for line, cells in found[has_header:]:
            if cells == header or (_TOTAL.fullmatch(next(filter(None, cells))) and not any(map(names_file, cells))):
                notes["lines of a table that repeat its header or sum it up, left out"] += 1
                continue
            fault = f"it has more cells than the {len(header)} of the first line. Quote those that hold the separator."
            rows.append(Row(path, line, dict(zip(header, cells, strict=False)), fault * any(cells[len(header) :])))
        return Sheet(path, list(filter(None, header)), rows, has_header)


def number_in(cell: Any) -> float | None:
    found = isinstance(cell, str) and _NUMBER.fullmatch(cell) and float(cell.replace(",", "."))
    return found if isinstance(found, float) and math.isfinite(found) else None


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() in _NO_VALUE


def word_of(column: str) -> str:
    """A column's name, without its parents in JSON, in one spelling."""
    return re.sub(r"[\W_]", "", column.rpartition("/")[2].lower())


def _objects(path: Path) -> Iterator[Row]:
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            try:
                content = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
                if not isinstance(content, dict):
                    raise ValueError("it is no object")
                yield Row(path, line, dict(_cells("", content)))
            except (ValueError, RecursionError) as error:
                raise feedline.DataError(f"{path}, line {line}: {error}. Put one JSON object on each line.") from None


def _cells(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The keys of nested objects are joined by slashes. A list of objects gives a list for each of their keys."""
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = {name: [each.get(name) for each in value] for name in {name: 0 for each in value for name in each}}
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _cells(f"{key}/{name}" if key else name, item)
    elif value is not None:
        yield key, value if isinstance(value, list) else str(value).strip()

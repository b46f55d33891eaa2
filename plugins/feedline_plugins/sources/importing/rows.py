"""The rows of a text table."""

from __future__ import annotations

import csv
import io
from contextlib import suppress
from pathlib import Path

import feedline
from feedline_plugins.sources.importing.files import read_text

_LOOKED_AT = 20  # lines


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its line. Cells lose the spaces around them."""
    text = read_text(path)
    first, spaces = text.split("\n", _LOOKED_AT)[:_LOOKED_AT], " " * (path.suffix.lower() == ".txt")
    separator = max(f"\t,;{spaces}", key=lambda each: sum(each in line for line in first))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return [(line, cells) for line, cells in rows if any(cells)]
    except csv.Error as error:
        raise feedline.DataError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None


def as_digits(cell: str) -> str:
    """A whole number as `10`, however a spreadsheet wrote it (`10.0`, `1.0E+01`). Any other cell stays as it is."""
    with suppress(ValueError):
        if (number := float(cell)).is_integer():
            return str(int(number))
    return cell

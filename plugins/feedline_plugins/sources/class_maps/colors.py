"""Lists of classes that may give each its colour in the masks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.importing.class_names import class_name, read_names
from feedline_plugins.sources.importing.files import read_lines, read_text
from feedline_plugins.sources.importing.rows import as_digits, read_rows

USUAL_FILES = (
    "labelmap.txt",
    "dataset_meta.json",
    "class_dict.csv",
    "classes.txt",
    "_classes.csv",
    "objectInfo150.txt",
)
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(total|sum)s?:?", re.IGNORECASE)
_CVAT_LINE = re.compile(r"([^:]+):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::.*)?")


@dataclass(frozen=True)
class ClassTable:
    """By id, from 0. A colour is the number 0xRRGGBB."""

    names: Sequence[str] = ()
    colors: Sequence[int] = ()
    levels: Sequence[int] = ()  # the grey level of each in the masks, where a list states it


def read_classes(path: Path) -> ClassTable:
    if numbered := _numbered(path):
        return numbered
    suffix = path.suffix.lower()
    rows = _datumaro(path) if suffix == ".json" else _csv(path) if suffix == ".csv" else _cvat(path)
    if rows is None:
        return ClassTable(read_names(path))
    classes = ClassTable([class_name(name) for name, _ in rows], [_color(rgb, name, path) for name, rgb in rows if rgb])
    if not (rows and all(classes.names)) or len(classes.colors) not in (0, len(rows)):
        raise feedline.DataError(f"{path} must give each class a name, and all or none of them a colour.")
    if shared := [color for color in classes.colors if classes.colors.count(color) > 1]:
        raise feedline.DataError(f"{path} gives the colour {color_text(shared[0])} to several classes.")
    return classes


def color_text(color: int) -> str:
    return ",".join(map(str, color.to_bytes(3)))


def _numbered(path: Path) -> ClassTable | None:
    """Roboflow's `Pixel Value, Class`, and ADE20K's columns from `Idx` to `Name`."""
    if not re.match(r"\W*(pixel value|idx\s+ratio)\b", "".join(read_lines(path)[:1]), re.IGNORECASE):
        return None
    rows = [(line, as_digits(cells[0]), class_name(cells[-1])) for line, cells in read_rows(path)[1:]]
    levels = [level for _, level, _ in rows]
    for line, level, name in rows:
        if not (level.isdecimal() and name) or levels.count(level) > 1:
            raise feedline.DataError(f"{path}, line {line}: it needs a grey level of its own, and a name.")
    rows.sort(key=lambda row: int(row[1]))
    return ClassTable([name for *_, name in rows], levels=[int(level) for _, level, _ in rows])


def _cvat(path: Path) -> list[tuple[str, Any]] | None:
    """`name:r,g,b::` on each line. None for a list of plain names."""
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    matches = list(map(_CVAT_LINE.fullmatch, lines))
    if not any(matches) and not any("::" in line for line in lines):
        return None
    if not all(matches):
        raise feedline.DataError(f"{path}: the line {lines[matches.index(None)]!r} is not `name:red,green,blue`.")
    return [(match[1], match.groups()[1:]) for match in matches if match]


def _csv(path: Path) -> list[tuple[str, Any]]:
    header, *rows = [cells for _, cells in read_rows(path)] or [[]]
    header = [{"red": "r", "green": "g", "blue": "b"}.get(cell.lower(), cell.lower()) for cell in header]
    if not {"name", "r", "g", "b"} <= set(header):
        raise feedline.DataError(f"{path} must start with the line `name,r,g,b`.")
    named = [dict(zip(header, row, strict=False)) for row in rows]
    classes = [(row.get("name", ""), [as_digits(row.get(channel, "")) for channel in "rgb"]) for row in named]
    for number, (name, rgb) in enumerate(classes):
        if number and _TOTAL.fullmatch(name) and (not any(rgb) or rgb == _sums(classes[:number])):
            raise feedline.DataError(f"{path}: the row {name!r} sums up the rows above, and is no class. Remove it.")
    return classes


def _sums(classes: Sequence[tuple[str, list[str]]]) -> list[str]:
    """A class may well be called Total, so only its numbers tell a spreadsheet's row of sums."""
    columns = zip(*(rgb for _, rgb in classes), strict=True)
    return [str(sum(int(cell) for cell in column if cell.isdecimal())) for column in columns]


def _datumaro(path: Path) -> list[tuple[str, Any]]:
    try:
        content = json.loads(read_text(path))
        names = [str(content["label_map"][str(id)]) for id in range(len(content["label_map"]))]
        return list(zip(names, content.get("segmentation_colors") or [None] * len(names), strict=True))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        problem = "needs `label_map`, with a name for each id from 0 on, and may have as many `segmentation_colors`"
        raise feedline.DataError(f"{path} {problem} ({type(error).__name__}: {error}).") from None


def _color(rgb: Iterable[Any], name: str, path: Path) -> int:
    try:
        red, green, blue = bytes(map(int, rgb))
    except (ValueError, TypeError, OverflowError):
        raise feedline.DataError(f"{path}: the colour of {name!r} is not three whole numbers from 0 to 255.") from None
    return red << 16 | green << 8 | blue

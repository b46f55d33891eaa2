"""DOTA's text files of oriented boxes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import feedline
from feedline_plugins.sources.boxes.detection import Columns, Object, box_around
from feedline_plugins.sources.boxes.sidecars import Shape, Sidecar, _SidecarImporter
from feedline_plugins.sources.importing.class_names import class_name
from feedline_plugins.sources.importing.files import head, read_text
from feedline_plugins.sources.importing.ledger import Ledger

_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_LINE = re.compile(r"((?:[-+]?[\d.]+(?:e[-+]?\d+)?\s+){8})([^\s\d.+-].*?|\d+[^\s\d.]\S*)(?:\s+(\d))?")
_NOTES = re.compile(r"classes|readme|license|train|val|test", re.IGNORECASE)


@dataclass(frozen=True)
class Dota(_SidecarImporter):
    """DOTA's text labels to Object Detection API records with oriented boxes. SOURCE holds `labelTxt` and `images`.

    A line has four corners in pixels, a class, and perhaps a flag, which `format.load=[difficult]` reads.
    """

    suffix = ".txt"

    @classmethod
    def _is_own(cls, path: Path) -> bool:
        first = head(path, 256).decode("utf-8-sig", "replace").strip().partition("\n")[0].strip()
        return bool(_HEADER.match(first) or _LINE.fullmatch(first))

    def _may_be_own(self, path: Path) -> bool:
        return not _NOTES.fullmatch(path.stem) or self._is_own(path)

    def _read(self, path: Path) -> Sidecar:
        shapes = []
        for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
            if line and not _HEADER.match(line):
                place, match = f"{path}, line {number}", _LINE.fullmatch(line)
                try:
                    corners = np.array((match[1] if match else "").split(), float).reshape(4, 2)
                except ValueError:
                    problem = "is not the x and y of four corners, a class, and perhaps 0 or 1 for `difficult`."
                    raise feedline.DataError(f"{place}: {line[:80]!r} {problem}") from None
                assert match
                found = Object(place, box_around(corners), 0, corners)
                shapes.append(Shape(class_name(match[2]), found, int(match[3] not in (None, "0"))))
        return Sidecar(shapes)

    def _columns(self, shapes: Sequence[Shape], size: tuple[int, int], ledger: Ledger) -> Columns:
        return {"image/object/difficult": [shape.further for shape in shapes]}

"""The columns of a table that hold boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import feedline
from feedline_plugins.sources.importing.ledger import option
from feedline_plugins.sources.tables.sheet import Row, is_blank, number_in, word_of

Order = Literal["xyxy", "xywh", "cxcywh"]
_SIZES = ("w h", "bboxwidth bboxheight", "bboxw bboxh", "width height")
_CORNERS = ("x y", "xmin ymin", "x1 y1", "left top", "bboxx bboxy")
_CENTERS = ("xcenter ycenter", "centerx centery", "cx cy", "xc yc")
_NAMES: dict[str, Order] = {
    **dict.fromkeys(("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "boxes"), "xyxy"),
    **{f"{center} {size}": "cxcywh" for size in _SIZES for center in _CENTERS},
    **{f"{corner} {size}": "xywh" for size in _SIZES for corner in _CORNERS},
    "bbox": "xywh",
}
BOX_WORDS = {word for names in _NAMES for word in names.split()}


@dataclass(frozen=True)
class BoxColumns:
    """Four columns of numbers, or one whose cells hold a box or a list of boxes."""

    names: tuple[str, ...]
    order: Order

    @staticmethod
    def among(columns: Sequence[str], stated: Sequence[str] | None, order: Order | None) -> BoxColumns | None:
        by_word = {word_of(column): column for column in (columns if stated is None else stated)}
        usual = next((names for names in _NAMES if set(names.split()) <= by_word.keys()), None)
        if stated is None:
            return BoxColumns(tuple(by_word[word] for word in usual.split()), order or _NAMES[usual]) if usual else None
        order = order or _NAMES.get(" ".join(by_word))
        if stated and (len(stated) not in (1, 4) or not order):
            raise feedline.ConfigError(f"takes one column or four, with their {option('order', 'xyxy')}.", "boxes")
        return BoxColumns(tuple(stated), order) if stated and order else None

    def read(self, row: Row) -> list[list[float]]:
        """xmin, ymin, xmax and ymax of each. A row with empty cells has none."""
        if all(is_blank(row[name]) for name in self.names):
            return []
        boxes: list[Any] = [[row[name] for name in self.names]]
        if len(self.names) == 1:
            cell = row.listed(self.names[0])
            cell = row[self.names[0]].strip("()").replace(",", " ").split() if cell is None else cell
            boxes = cell if all(isinstance(each, list) for each in cell) else [cell]
        return [self._corners(box, row) for box in boxes]

    def _corners(self, cells: list[Any], row: Row) -> list[float]:
        if len(cells) != 4:
            raise row.error(self.names[0], f"a box has {len(cells)} values. Give it 4.")
        numbers = []
        for name, cell in zip(self.names * 4, cells, strict=False):
            if (number := number_in(cell)) is None:
                raise row.error(name, f"{cell!r} is no plain number. Write one such as 12.5.")
            numbers.append(number)
        x, y, third, fourth = numbers
        if self.order == "xyxy":
            return numbers
        x, y = (x - third / 2, y - fourth / 2) if self.order == "cxcywh" else (x, y)
        return [x, y, x + third, y + fourth]

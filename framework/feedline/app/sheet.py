"""The page that `feedline preview` lays its panels out on."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feedline.base.panels import Panels
from feedline.base.terminal import printable
from feedline.errors import ConfigError

_PANEL_INCHES, _PANELS_ACROSS = 3.4, 4
_LINE_INCHES = 0.14
_MAKER = "feedline preview"


def save_sheet(figure: Figure, rows: list[Panels], path: Path) -> None:
    """Lay the rows' panels out on a grid, each row's side by side."""
    edges = [
        [0, *itertools.accumulate(map(_columns, panels.axes.values()))] if panels.axes else [0, 1] for panels in rows
    ]
    each = max(row[-1] for row in edges)
    across = min(max(_PANELS_ACROSS // each, 1), len(rows))
    down = math.ceil(len(rows) / across)
    caption = _LINE_INCHES * max("\n".join(panels.notes).count("\n") + 2 for panels in rows)
    height = down * (_PANEL_INCHES + caption)
    figure.set_size_inches(across * each * _PANEL_INCHES, height)
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.01, "top": 1 - caption / height}
    grid = figure.add_gridspec(down, across * each, wspace=0.04, hspace=caption / _PANEL_INCHES, **margins)
    for number, panels in enumerate(rows):
        for column, name in enumerate(list(panels.axes) or [""]):
            start, end = (number * each + edge for edge in edges[number][column : column + 2])
            panels[name].set_position(grid[start:end].get_position(figure))
            title = "\n".join(panels.notes) if column == 0 else name
            panels[name].set_title(printable(title), fontsize=8, pad=3, parse_math=False)
    save_figure(figure, path, 110)


def save_figure(figure: Figure, path: Path, dpi: float) -> None:
    """It replaces an earlier preview, which a config gives again, but no other file."""
    if path.is_file() and path.name != "preview.png":
        with open(path, "rb") as file:
            if (head := file.read(256)) and _MAKER.encode() not in head:
                raise ConfigError(f"{path} is no preview, and so is not replaced. Name another file.", "preview.out")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=dpi, format="png", metadata={"Software": _MAKER})


def _columns(axes: Axes) -> int:
    """A picture several times as wide as it is high, such as a car's, gets several columns."""
    if not axes.images or axes.get_aspect() == "auto":
        return 1
    return min(max(int(1 / axes.get_data_ratio()), 1), _PANELS_ACROSS - 1)

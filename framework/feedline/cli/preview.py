"""`feedline preview`."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import NonNegativeInt, PositiveInt

from feedline.cli.hydra_app import command_options, run
from feedline.engine.pipeline import Pipeline
from feedline.engine.probe import Probe
from feedline.engine.rows import Ticket
from feedline.errors import ConfigError, RecordError
from feedline.example.example import Example
from feedline.example.raster import Image
from feedline.geometry.region import window
from feedline.panels import Panels
from feedline.terminal import printable

_PANEL_INCHES, _PANELS_ACROSS = 3.4, 4


@dataclass(frozen=True)
class PreviewOptions:
    out: Path = Path("preview.png")
    """The file to write."""
    step: NonNegativeInt = 0
    """The step to start at."""
    rows: PositiveInt = 12
    """How many rows to show."""


def main(arguments: list[str]) -> int:
    return run("preview", arguments, preview)


def preview(config: dict[str, Any]) -> None:
    options = command_options(PreviewOptions, config, "preview")
    pipe = Pipeline(config)
    probe, figure = Probe(pipe._order), Figure()
    tickets = list(itertools.islice(probe.tickets(options.step), options.rows))
    if not tickets:
        raise ConfigError(f"is past the last of the {pipe.steps_per_epoch} steps.", "preview.step")
    save_sheet(figure, [_draw_row(probe, ticket, Panels(figure)) for ticket in tickets], options.out)
    print(f"Wrote {printable(options.out)}")


def _draw_row(probe: Probe, ticket: Ticket, panels: Panels) -> Panels:
    recipe, table = probe.recipe(ticket)
    path, number = recipe.rows.index.locate(recipe.rows.records[int(ticket["row"])])
    panels.note(f"{Path(path).name[-34:]}, record {number}")
    try:
        example, row = recipe.outputs(table, ticket)
    except RecordError:
        if recipe.settings.on_bad_record == "error":
            raise
        panels.note("skipped: a bad record")
        return panels
    draw_example(example, panels)
    batch = tf.nest.map_structure(lambda tensor: tensor[None], (row["features"], row["labels"]))
    features, labels = tf.nest.map_structure(lambda tensor: tensor.numpy()[0], probe.finisher(ticket)(*batch))
    for target in recipe.targets.values():
        target.draw(row["features"] | features, row["labels"] | labels, panels)
    _crop_to_picture(example, panels)
    return panels


def draw_example(example: Example, panels: Panels) -> None:
    """Draw a rendered example, pictures first."""
    for name, field in sorted(example.fields.items(), key=lambda pair: not isinstance(pair[1], Image)):
        field.draw(name, example, panels)


def _crop_to_picture(example: Example, panels: Panels) -> None:
    for name, view in example.views.items():
        if name in panels.axes:
            left, top, right, bottom = window(view).numpy()
            if right > left and bottom > top:
                panels[name].set(xlim=(left, right), ylim=(bottom, top))


def save_sheet(figure: Figure, rows: list[Panels], path: Path) -> None:
    """Lay the rows' panels out on a grid, each row's side by side."""
    edges = [
        [0, *itertools.accumulate(map(_columns, panels.axes.values()))] if panels.axes else [0, 1] for panels in rows
    ]
    each = max(row[-1] for row in edges)
    across = min(max(_PANELS_ACROSS // each, 1), len(rows))
    down = math.ceil(len(rows) / across)
    figure.set_size_inches(across * each * _PANEL_INCHES, down * _PANEL_INCHES)
    grid = figure.add_gridspec(
        down, across * each, left=0.01, right=0.99, bottom=0.01, top=1 - 0.12 / down, wspace=0.04
    )
    for number, panels in enumerate(rows):
        for column, name in enumerate(list(panels.axes) or [""]):
            start, end = (number * each + edge for edge in edges[number][column : column + 2])
            panels[name].set_position(grid[start:end].get_position(figure))
            title = "\n".join(panels.notes) if column == 0 else name
            panels[name].set_title(printable(title), fontsize=8, pad=3, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110, format="png")


def _columns(axes: Axes) -> int:
    """A picture several times as wide as it is high, such as a car's, gets several columns."""
    if not axes.images or axes.get_aspect() == "auto":
        return 1
    return min(max(int(1 / axes.get_data_ratio()), 1), _PANELS_ACROSS - 1)

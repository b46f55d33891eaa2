"""`feedline preview`."""

from __future__ import annotations

import itertools
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D
from pydantic import NonNegativeInt, PositiveInt

from feedline.app.diagnostics.shapes import shapes
from feedline.app.hydra_app import command_options, run
from feedline.app.sheet import save_figure, save_sheet
from feedline.base.panels import EXACT_DPI, Panels
from feedline.base.rng import Rng
from feedline.base.terminal import print_table, printable
from feedline.config.options import build_options
from feedline.config.settings import Settings, pipeline_keys
from feedline.engine.plan.build import build_plan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.runner import Watcher
from feedline.engine.run import passes
from feedline.engine.run.eager import EagerRunner
from feedline.errors import ConfigError, RecordError
from feedline.example.example import Example
from feedline.example.kind_faults import naming_bugs
from feedline.geometry.region import window
from feedline.geometry.transform import Form
from feedline.pipeline import Pipeline, plan_of
from feedline.plugin.calls import calling


@dataclass(frozen=True)
class PreviewOptions:
    out: Path = Path("preview.png")
    """The file to write."""
    step: NonNegativeInt = 0
    """The step to start at."""
    rows: PositiveInt = 12
    """How many rows to show."""
    row: NonNegativeInt | None = None
    """Show this one row of the step instead: its source, then after each augmentation, with the values drawn."""
    original_size: bool = False
    """Map each row back onto its source image's pixels, and write it at that size as `<out>-<number>.png`."""

    def __post_init__(self) -> None:
        if self.original_size and self.row is not None:
            raise ConfigError("cannot be set beside `preview.row`.", "original_size")


def main(arguments: list[str]) -> int:
    rest = [argument for argument in arguments if argument != "--shapes"]
    return run("preview", rest, preview if rest == arguments else print_shapes)


def print_shapes(config: dict[str, Any]) -> None:
    """Print each stage's fields, and then the batch's. The stages show even if the pipeline is then refused."""
    plan = build_plan(build_options(Settings, pipeline_keys(config)), passes)
    columns = ["after", "field", "kind", "shape", "dtype"]
    print_table(columns, shapes(plan.groups[0].dataset))
    print()
    sides = zip(("feature", "label"), Pipeline(config).finished_specs[0], strict=True)
    batch = [(name, side, spec) for side, specs in sides for name, spec in specs.items()]
    print_table(columns, [("finish", name, side, spec.shape.as_list(), spec.dtype.name) for name, side, spec in batch])


def preview(config: dict[str, Any]) -> None:
    options = command_options(PreviewOptions, config, "preview")
    pipe = Pipeline(config)
    runner, figure = EagerRunner(plan_of(pipe)), Figure()
    count = options.rows if options.row is None else pipe.settings.batch_size
    keys = list(itertools.islice(runner.keys(options.step), count))
    if not keys:
        raise ConfigError(f"is past the last of the {pipe.steps_per_epoch} steps.", "preview.step")
    if options.original_size:
        for number, key in enumerate(keys):
            _save_originals(runner, key, options.out.with_stem(f"{options.out.stem}-{number}"))
        return
    if options.row is None:
        rows = [Panels(figure) for _ in keys]
        for key, panels in zip(keys, rows, strict=True):
            _draw_row(runner, key, panels)
    elif options.row < len(keys):
        rows = _draw_stages(runner, keys[options.row], figure)
    else:
        raise ConfigError(f"must be below {len(keys)}, the number of rows in this step.", "preview.row")
    save_sheet(figure, rows, options.out)
    print(f"Wrote {printable(options.out)}")


def _draw_row(runner: EagerRunner, key: RowKey, panels: Panels, watch: Watcher | None = None) -> Example | None:
    """Draw the finished row, and return its example unless it is skipped."""
    program = runner.program(key)
    path, number = program.dataset.index.locate(program.record_number(key))
    panels.note(f"{Path(path).name[-34:]}, record {number}")
    try:
        example, row = program.outputs(key, watch=watch)
    except RecordError:
        if program.dataset.settings.on_bad_record == "error":
            raise
        panels.note("skipped: a bad record")
        return None
    draw_example(example, panels)
    batch = tf.nest.map_structure(lambda tensor: tensor[None], (row["features"], row["labels"]))
    features, labels = tf.nest.map_structure(lambda tensor: tensor.numpy()[0], runner.finisher(key)(*batch))
    for name, target in program.dataset.targets.items():
        with calling(f"target.{name}", target):
            target.draw(row["features"] | features, row["labels"] | labels, panels)
    _crop_to_picture(example, panels)
    return example


def _draw_stages(runner: EagerRunner, key: RowKey, figure: Figure) -> list[Panels]:
    program = runner.program(key)
    path, number = program.dataset.index.locate(program.record_number(key))
    source_id = program.source_id(program.record_number(key))
    print(printable(f"{path}, record {number}" + (f", source id {source_id!r}" if source_id else "")))
    stages: list[tuple[str, Example, str]] = []

    def watch(stage: str, example: Example, rng: Rng) -> None:
        stages.append((stage, example, ", ".join(itertools.starmap(_drawn_text, rng.drawn))))
        rng.drawn.clear()

    finished, rows = Panels(figure), []
    for stage, example, drawn in stages if _draw_row(runner, key, finished, watch) else ():
        print(printable(f"  {stage}: {drawn or 'nothing random'}"))
        rows.append(panels := Panels(figure))
        panels.note("\n".join([stage, *textwrap.wrap(drawn, 50, max_lines=2, placeholder=" ...")]))
        draw_example(example.settle().render(), panels)
    finished.note("as in the batch")
    return [*rows, finished]


def _drawn_text(path: str, value: tf.Tensor) -> str:
    """One random value for a caption. Its path starts with the step's key, which the caption has already."""
    values = value.numpy().ravel() if value.shape.rank else value.numpy()  # a matrix would take several lines
    text = np.array2string(values, precision=3, suppress_small=True, threshold=8, max_line_width=10**6)
    name = path.partition(".")[2]
    return f"{name}={text}" if name else text


def _save_originals(runner: EagerRunner, key: RowKey, path: Path) -> None:
    """One file for each view, in which all that was drawn on the canvas is moved back by the row's transform."""
    figure = Figure()
    panels, stages = Panels(figure), []
    example = _draw_row(runner, key, panels, lambda stage, each, rng: stages.append(each))
    if example is None:
        return
    views = {name: view for name, view in example.views.items() if name in panels.axes and name in stages[0].views}
    if not views or any(
        view.transform.form == Form.PROJECTIVE or np.isnan(view.from_source()).any() for view in views.values()
    ):
        raise ConfigError(
            "needs images, and no step that bends them or has a perspective warp.", "preview.original_size"
        )
    for name, view in views.items():
        axes, (height, width) = panels[name], map(int, stages[0].views[name].size)
        back = Affine2D(np.linalg.inv(view.transform.matrix)) + axes.transData
        for artist in axes.get_children():
            if isinstance(artist, Collection) and artist.get_offset_transform() is axes.transData:
                artist.set_offset_transform(back)
            elif isinstance(artist, AxesImage) or artist.get_transform().contains_branch(axes.transData):
                artist.set_transform(back)
        axes.set(xlim=(0, width), ylim=(height, 0), frame_on=False)
        for other in panels.axes.values():
            other.set_visible(other is axes)
        figure.set_size_inches(width / EXACT_DPI, height / EXACT_DPI)
        file = path if len(views) == 1 else path.with_stem(f"{path.stem}-{name}")
        save_figure(figure, file, EXACT_DPI)
        print(f"Wrote {printable(file)}")


def draw_example(example: Example, panels: Panels) -> None:
    """Draw a rendered example, pictures first."""
    for name, field in sorted(example.fields.items(), key=lambda pair: pair[1].layer):
        with naming_bugs(name, field):
            field.draw(name, example, panels)


def _crop_to_picture(example: Example, panels: Panels) -> None:
    for name, view in example.views.items():
        if name in panels.axes.keys() - panels.uncropped:
            left, top, right, bottom = window(view).numpy()
            if right > left and bottom > top:
                panels[name].set(xlim=(left, right), ylim=(bottom, top))

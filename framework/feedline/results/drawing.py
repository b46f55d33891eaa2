"""Labels and predictions on their source pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.panels import EXACT_DPI, Panels
from feedline.engine.plan.plan import Plan
from feedline.engine.plan.rows import row_key
from feedline.engine.run.finish import Batch
from feedline.engine.run.row.program import RowProgram
from feedline.errors import ConfigError
from feedline.example.example import Example
from feedline.example.image import Image
from feedline.example.kind_faults import by_name
from feedline.results.decoding import Arrays, Decoder


def source_of(plan: Plan, record: int) -> Example:
    """A record as its format gives it."""
    dataset = next(each for each in reversed(plan.datasets) if each.first_record <= record)
    first, end = np.searchsorted(dataset.rows.records, np.array([0, 1], np.int32) + record - dataset.first_record)
    if first == end:
        raise ValueError(f"this pipeline has no row of record {record}")
    if "format" in dataset.rows.parts and dataset.rows.parts["format"][first:end].any():
        raise ConfigError("makes several rows of a record, and a batch does not say which of them it holds.", "format")
    return RowProgram(dataset.format_only()).example(row_key(first), random=False)


def bucket_of(features: Mapping[str, Any], specs: Sequence[Batch]) -> int:
    """The first bucket whose finished features have these shapes. Before `finish`, pictures have them too."""

    def fits(spec: Mapping[str, Any]) -> bool:
        return all(spec[name].shape[1:] == features[name].shape[1:] for name in spec.keys() & features.keys())

    return next((number for number, (spec, _) in enumerate(specs) if fits(spec)), 0)


def picture(decoder: Decoder, source: Example, row: Arrays, min_score: float = 0) -> np.ndarray:
    """uint8 [height, width, 3]: the source's picture under one row of `Decoder.rows`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    if "scores" in (listed := decoder.listed(row)):
        shown = (row["scores"] > 0) & (row["scores"] >= min_score)
        row = row | {name: row[name][shown] for name in listed}
    tensors: Mapping[str, Any] = {name: tf.constant(value) for name, value in row.items()}
    predicted = {name: found for name, found in decoder.fields.items() if name in row}
    labels = by_name(predicted, lambda name, found: found.from_outputs(name, tensors))
    inputs = [name for name, found in source.fields.items() if found.role == "feature"]
    for axis in {axis for name in inputs for axis in source.fields[name].axes if name in source.find(Image)}:
        source = source.take(axis, [source.length(axis) // 2])  # the middle frame stands for a clip
    example = Example({name: source.field(name) for name in inputs} | labels, source.row, source.view, source.views)
    height, width = map(int, source.size)
    canvas = FigureCanvasAgg(Figure((width / EXACT_DPI, height / EXACT_DPI), EXACT_DPI))
    panels = Panels(canvas.figure)
    by_name(example.fields, lambda name, found: found.draw(name, example, panels))
    if panels.notes:
        panels.tag(source.view, 0, 0, "\n".join(panels.notes), "black")
    for name, axes in panels.axes.items():
        axes.set(xlim=(0, width), ylim=(height, 0), frame_on=False, visible=name == source.view)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]

"""What a plugin may learn about the data while the pipeline is built."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.cache import cached_arrays
from feedline.config.settings import Settings
from feedline.errors import ConfigError, DataError, unknown
from feedline.example.example import Example
from feedline.example.field import Classes, Field
from feedline.graph_mode import eagerly
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey, Rows
from feedline.plan.runner import Runner, Work
from feedline.plugin.kinds import Augmentation
from feedline.plugin.record import Record
from feedline.sources.source import Source

log = logging.getLogger("feedline")
Kind = TypeVar("Kind", bound=Field)


class Survey:
    """The data as it arrives at one plugin: after the format and the plugins before that one."""

    def __init__(self, dataset: DatasetPlan, runner: Runner, same_steps: Survey | None = None) -> None:
        """`same_steps` differs only in padding and targets, so its traces of the steps are used again."""
        self._dataset, self._runner = dataset, runner
        self._traces: dict[object, tuple[RowKey, Example]] = same_steps._traces if same_steps else {}

    @property
    def settings(self) -> Settings:
        return self._dataset.settings

    @property
    def files(self) -> list[str]:
        return [file.name for file in self._dataset.index.files]

    @property
    def source(self) -> Source:
        """That of the first file, for its `layout` and `overrides`."""
        return self._dataset.index.source

    @property
    def examples_per_row(self) -> int:
        """How many examples' instances one training row may hold, as under mosaic."""
        steps = self._dataset.steps.values() if self.settings.training else ()
        return math.prod(step.examples_per_row() for step in steps)

    @functools.cached_property
    def _outline(self) -> tuple[dict[str, Field], dict[str, int], tuple[int | None, ...]]:
        def outline() -> Any:
            dataset, runner = self._dataset, self._runner
            if dataset.image_size not in self._traces:
                self._traces[dataset.image_size] = runner.trace(dataset, lambda row, key: (key, row.augmented(key)))
            key, example = self._traces[dataset.image_size]
            with key["row"].graph.as_default():
                example = runner.program(dataset).completed(example, key)
                size = example.size if example.view in example.views else (None, None)
                fields = {name: found.describe() for name, found in example.fields.items()}
            return fields, dict(example.sizes), tuple(side if isinstance(side, int) else None for side in size)

        return eagerly(outline)

    @property
    def fields(self) -> dict[str, Field]:
        """The fields with their kinds, axes and other static facts. Each value is a TensorSpec."""
        return self._outline[0]

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each axis that padding has fitted."""
        return self._outline[1]

    @property
    def canvas(self) -> tuple[int, int]:
        """The static (height, width) of the picture."""
        height, width = self._outline[2]
        if height is None or width is None:
            raise ConfigError("needs a picture of one fixed size. End `augment` with a step such as `resize`.")
        return height, width

    def field(self, name: str, kind: type[Kind] = Field) -> Kind:  # type: ignore[assignment]
        found = {key: each for key, each in self.fields.items() if isinstance(each, kind)}
        if name not in found:
            raise ConfigError(unknown("field" if kind is Field else f"{kind.__name__} field", name, found))
        return found[name]

    def class_count(self, name: str = "classes") -> int:
        """How many classes there are: as the format states it, or else up to the highest id in the data."""
        classes = self.field(name, Classes)
        if classes.count is not None:
            return classes.count

        def highest() -> int:
            """On both sides of a split, so that training and validation agree."""
            rows, runner = self._dataset.rows, self._runner
            sides = [replace(self._dataset, rows=rows.unsplit or rows, padding=None, targets={})]
            if rows.index.opposite:
                sides.append(_on_other_rows(sides[0], Rows.of(rows.index.opposite()), runner))
            return max(Survey(side, runner).measure(lambda each: tf.reduce_max(each[name])).max() for side in sides)

        return max(int(eagerly(highest)) - classes.first + 1, 1)

    def records(self, count: int = 1) -> list[bytes]:
        """The first serialised records that can be read."""
        index = self._dataset.index
        return list(index.first_records(count, count + self.settings.limits.bad_records)) or [index.read(0)]

    def measure(self, function: Callable[[Example], Any], fill: float = 0) -> np.ndarray:
        """[rows, ...]: a numeric tensor of static shape for each row, with random steps off.

        Only what the function reads is computed, and results are cached on disk. A skipped record gets `fill`.
        """
        return self._measure(lambda row, key: function(row.example(key, random=False)), fill)

    def measure_records(self, function: Callable[[Record], Any], fill: float = 0) -> np.ndarray:
        """Like `measure`, but the function gets the unparsed record. This is the one for formats."""
        return self._measure(lambda row, key: function(row.record(key)), fill)

    def _measure(self, work: Work[Any], fill: float) -> np.ndarray:
        rows, label_pass = self._dataset.rows, self._runner.label_pass(self._dataset, work)
        key = rows.identity, label_pass.digest, rows.index.streams
        measured = cached_arrays(key, label_pass.run) if rows.index.lasting else label_pass.run()
        values, bad = np.array(measured["values"]), np.flatnonzero(~measured["made"])
        if len(bad) and (self.settings.on_bad_record == "error" or len(bad) == len(rows)):
            raise label_pass.diagnose(bad[0])
        values[bad] = fill
        return values


def with_format_rows(dataset: DatasetPlan, runner: Runner) -> DatasetPlan:
    """The dataset with as many rows for each record as its format asks for."""
    if runner.trace(dataset, lambda row, key: dataset.format.rows(row.record(key))) is None:
        return dataset
    return _repeated(dataset, "format", Survey(dataset, runner).measure_records(dataset.format.rows, fill=1))


def with_step(dataset: DatasetPlan, key: str, step: Augmentation, runner: Runner) -> DatasetPlan:
    """The dataset with one more step, and with the rows that this step leaves or makes."""
    if decides_rows(step, dataset.settings):
        dataset = _repeated(dataset, f"augment.{key}", Survey(dataset, runner).measure(step.rows, fill=1))
    return replace(dataset, steps={**dataset.steps, key: step})


def decides_rows(step: Augmentation, settings: Settings) -> bool:
    return type(step).rows is not Augmentation.rows and step.only in (None, settings.mode)


def _on_other_rows(dataset: DatasetPlan, rows: Rows, runner: Runner) -> DatasetPlan:
    other = with_format_rows(replace(dataset, rows=rows, steps={}), runner)
    for key, step in dataset.steps.items():
        other = with_step(other, key, step, runner)
    return other


def _repeated(dataset: DatasetPlan, key: str, counts: np.ndarray) -> DatasetPlan:
    counts, name, limit = counts.astype(np.int64), dataset.index.files[0].name, dataset.settings.limits.records
    if not counts.any():
        raise DataError(f"`{key}` leaves no rows of {name}. Check its options against the data.")
    if counts.sum() > limit:
        raise DataError(f"`{key}` makes {counts.sum()} rows of {name}, above `limits.records` ({limit}).")
    if not counts.all():
        log.info(f"`{key}` gives no row for {(counts == 0).sum()} of {len(counts)} records.")
    return replace(dataset, rows=dataset.rows.repeat(key, counts))

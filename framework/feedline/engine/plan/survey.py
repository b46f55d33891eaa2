"""What a plugin may learn about the data while the pipeline is built."""

from __future__ import annotations

import copy
import functools
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.base.graph_mode import eagerly
from feedline.config.settings import Settings
from feedline.data.schema.schema import Schema
from feedline.data.source import Source
from feedline.data.storage.index import Index
from feedline.engine.plan.learned import Note, NotLearned
from feedline.engine.plan.pass_cache import cached
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, Rows
from feedline.engine.plan.runner import LabelPass, Program, Runner, Work
from feedline.errors import ConfigError, DataError, PluginError, unknown
from feedline.example.example import Example
from feedline.example.field import Classes, Field
from feedline.example.kind_faults import of_each
from feedline.plugin.calls import blaming_plugin, calling, prepared
from feedline.plugin.kinds import Augmentation, Format, Padding, Plugin
from feedline.plugin.record import Record

log = logging.getLogger("feedline")
Kind = TypeVar("Kind", bound=Field)
Prepared = TypeVar("Prepared", bound=Plugin)
_DIAGNOSED = 4
LONGEST = "longest for padding"
"""The key of the note that holds the sizes which the data needs."""


class Survey:
    """What `prepare` gets: the data as it arrives at that plugin, after the format and the plugins before it."""

    def __init__(
        self, dataset: DatasetPlan, runner: Runner, same_steps: Survey | None = None, mix: Sequence[DatasetPlan] = ()
    ) -> None:
        """`same_steps` differs only in padding and targets, so its traces of the steps are used again. `mix` holds all
        datasets of a mix at this stage."""
        self._dataset, self._runner, self._mix = dataset, runner, mix or [dataset]
        self._traces: dict[object, tuple[RowKey, Example]] = same_steps._traces if same_steps else {}
        self._highest: dict[str, int] = {}
        self._schema: Schema | None = None
        # For `learning`: whose survey it is, which of `_facts` that plugin has seen, and whether it has read the data.
        self._key, self._seen, self._read = "", set[str](), False

    @property
    def settings(self) -> Settings:
        """The checked engine keys as attributes, such as `settings.image_size`."""
        return self._dataset.settings

    @property
    def files(self) -> list[str]:
        """The names of the files that are read."""
        return [file.name for file in self._data().index.files]

    @property
    def source(self) -> Source:
        """The source of the first file."""
        return self._data().index.source

    @property
    def schema(self) -> Schema:
        """What the records hold, for a format to bind its fields to."""
        stated = self.source.layout()  # which notes for each plugin that it has read the data
        self._schema = self._schema or Schema(stated, self.records)
        return self._schema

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
                fields = of_each(example.fields, lambda found: found.describe())
            return fields, dict(example.sizes), tuple(side if isinstance(side, int) else None for side in size)

        return eagerly(outline)

    @property
    def fields(self) -> dict[str, Field]:
        """The fields with their kinds, axes and other static facts. Each value is a TensorSpec."""
        return self._outline[0]

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each axis that padding has fitted."""
        self._seen.add("sizes")
        return self._outline[1]

    @property
    def canvas(self) -> tuple[int, int]:
        """The static (height, width) of the picture."""
        self._seen.add("canvas")
        height, width = self._outline[2]
        if height is None or width is None:
            raise ConfigError("needs a picture of one fixed size. End `augment` with a step such as `resize`.")
        return height, width

    def field(self, name: str, kind: type[Kind] = Field) -> Kind:  # type: ignore[assignment]
        """One of `fields`. It raises `ConfigError` if that is absent or of another kind."""
        found = {key: each for key, each in self.fields.items() if isinstance(each, kind)}
        if name not in found:
            raise ConfigError(unknown("field" if kind is Field else f"{kind.__name__} field", name, found))
        return found[name]

    def class_count(self, name: str = "classes") -> int:
        """How many classes there are: as the format states it, or else up to the highest id in the data."""
        classes, key = self.field(name, Classes), f"{name} for {self._key}"
        count = (self._recall(key, {}) or {}).get("count", classes.count)
        count = self._counted(name, classes) if count is None else count
        self._note(key, {}, {"count": count})
        return int(count)

    def _counted(self, name: str, classes: Classes) -> int:
        def highest() -> int:
            surveys = (Survey(side, self._runner) for dataset in self._mix for side in _sides(dataset, self._runner))
            return max(survey.measure(lambda example: tf.reduce_max(example[name])).max() for survey in surveys)

        if name not in self._highest:
            self._highest[name] = int(eagerly(highest))
        return max(self._highest[name] - classes.first + 1, 1)

    def longest(self, *axes: str) -> dict[str, int]:
        """The most entries that the format gives on each axis, over both sides of a split and all datasets of a mix.

        It has room for steps such as `mosaic`, in either mode. No step is run, and bad records are left out.
        """
        joined = math.prod(step.examples_per_row() for step in self._data().steps.values())
        most = eagerly(lambda: np.max([_longest(dataset, axes, self._runner) for dataset in self._mix], 0))
        least = self._recall(LONGEST, {}) or {}  # so that training and other validation data get one size
        sizes = {axis: max(int(n) * joined, least.get(axis, 0)) for axis, n in zip(axes, most, strict=True)}
        if self._key == "padding":
            self._note(LONGEST, {}, sizes)
        return sizes

    def records(self, count: int = 1) -> list[bytes]:
        """The first serialised records that can be read."""
        index = self._data().index
        return list(index.first_records(count, count + self.settings.limits.bad_records)) or [index.read(0)]

    def measure(self, function: Callable[[Example], Any], fill: float = 0) -> np.ndarray:
        """[rows, ...]: a numeric tensor of static shape for each row, with random steps off.

        Only what the function reads is computed, and results are cached on disk. A skipped record gets `fill`.
        """

        return self._measure(_of_example(function), fill)

    def total(self, function: Callable[[Example], Any]) -> np.ndarray:
        """The sum of what `measure` would give, without holding each row's value."""
        return self._measure(_of_example(function), 0, summed=True).sum(0)

    def measure_records(self, function: Callable[[Record], Any], fill: float = 0) -> np.ndarray:
        """Like `measure`, but the function gets the unparsed record. This is the one for formats."""
        return self._measure(lambda row, key: function(row.record(key)), fill)

    def _measure(self, work: Work[Any], fill: float, summed: bool = False) -> np.ndarray:
        label_pass = self._runner.label_pass(self._data(), work, summed)
        measured = cached(self._dataset, label_pass)
        values, bad = np.array(measured["values"]), np.flatnonzero(~measured["made"])
        # This raises a fault that is a plugin's, which must not be skipped.
        faults = [label_pass.diagnose(row) for row in bad[:_DIAGNOSED]]
        if faults and (self.settings.on_bad_record == "error" or len(bad) == len(measured["made"])):
            raise faults[0]
        values[bad[: 0 if summed else None]] = fill
        return values

    def _data(self) -> DatasetPlan:
        """The dataset, for a question that only its records can answer."""
        if self._dataset.learned.outline:
            raise NotLearned(f"`{self._key or 'a plugin'}` must learn from the training data.")
        self._read = True
        return self._dataset

    @property
    def _facts(self) -> dict[str, Any]:
        return {"sizes": self._outline[1], "canvas": self._outline[2]}

    def _recall(self, key: str, facts: Mapping[str, Any]) -> Mapping[str, Any] | None:
        return self._dataset.learned.recall(key, self._dataset.name, self.settings.mode, facts)

    def _note(self, key: str, facts: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        if self._key:
            self._dataset.learned.own.append(Note(key, self._dataset.name, self.settings.mode, facts, values))


class MixSurvey(Survey):
    """For a target, which is prepared once for all datasets of a mix. Their rows are measured one after the other."""

    def _measure(self, work: Work[Any], fill: float, summed: bool = False) -> np.ndarray:
        self._data()
        return np.concatenate([Survey(dataset, self._runner)._measure(work, fill, summed) for dataset in self._mix])


def _of_example(function: Callable[[Example], Any]) -> Work[Any]:
    def work(row: Program, key: RowKey) -> Any:
        example = row.example(key, random=False)
        with blaming_plugin():
            measured = function(example)
        if tf.is_tensor(measured) and not measured.shape.is_fully_defined():
            raise PluginError(
                f"`measure` needs the same shape from every row, but its function gives {measured.shape}."
            )
        return measured

    return work


def survey_for(key: str, survey: Survey) -> Survey:
    """The survey, for the plugin at this config key. Class counts are then those of the training data."""
    survey._key, survey._seen, survey._read = key, set(), False
    return survey


def learning(key: str, plugin: Prepared, survey: Survey) -> Prepared:
    """The prepared plugin. If it read the training data, it is given what it learned there, since that is what the
    network was trained with. Only padding must fit the data at hand."""
    learned, survey, before = survey._dataset.learned, survey_for(key, survey), dict(vars(plugin))
    may_recall = any(note.key == key for note in learned.earlier) and (learned.outline or plugin.kind != Padding.kind)
    if may_recall and (values := survey._recall(key, survey._facts)) is not None:
        return _with_values(plugin, values)
    result = prepared(key, plugin, survey)
    if survey._read and type(result) is type(plugin):
        survey._note(key, {name: survey._facts[name] for name in survey._seen}, _changes(before, result))
    return result


def bucket_rows(padding: Padding, survey: Survey) -> list[tuple[Padding, Any]] | None:
    """Each bucket's policy and rows, if the prepared padding has buckets."""
    count, key = len(survey._dataset.rows), "padding.buckets"
    if survey._dataset.learned.outline and (values := survey._recall(key, {"size": survey.settings.image_size})):
        return [(_with_values(padding, each), range(count)) for each in values["policies"]]
    with calling("padding", padding):
        if not (buckets := padding.buckets(survey)):
            return None
    policies, chosen = buckets
    members = [(each, np.flatnonzero(chosen == number).astype(np.int32)) for number, each in enumerate(policies)]
    if sum(len(rows) for _, rows in members) != count:
        raise PluginError(f"`buckets` must give each row one of its {len(policies)} buckets, from 0.", "padding")
    members = [(each, rows) for each, rows in members if len(rows)]
    if all(type(each) is type(padding) for each in policies):
        changes = [_changes(vars(padding), each) for each, _ in members]
        survey._note(key, {"size": survey.settings.image_size}, {"policies": changes})
    return members


def _changes(before: Mapping[str, Any], plugin: Plugin) -> dict[str, Any]:
    return {name: value for name, value in vars(plugin).items() if name not in before or before[name] is not value}


def _with_values(plugin: Prepared, values: Mapping[str, Any]) -> Prepared:
    vars(result := copy.copy(plugin)).update(values)
    return result


def _longest(dataset: DatasetPlan, axes: tuple[str, ...], runner: Runner) -> np.ndarray:
    given: set[str] = set()

    def lengths(row: Program, key: RowKey) -> tf.Tensor:
        given.update((example := row.example(key, random=False)).axes)
        return tf.stack([example.length(axis) if axis in example.axes else 0 for axis in axes])

    def of(index: Index) -> Any:
        # In evaluation, a format gives all of a record, such as every frame.
        side = replace(dataset.format_only(), settings=replace(dataset.settings, mode="eval"), rows=Rows.of(index))
        side = with_format_rows(side, runner)
        sketch = replace(side, rows=replace(side.rows, index=index.sketched()))
        label_pass = runner.label_pass(sketch, lengths)
        if not given & set(axes):
            return np.zeros(len(axes), int)
        if (stated := _stated_longest(side, label_pass, axes, given)) is not None:
            return stated
        # A row that needs its pixels fails as a sketch, and is then read whole.
        whole = None if sketch.index is index else functools.partial(runner.label_pass, side, lengths)
        return cached(side, label_pass, whole)["values"].max(0)

    if axes not in dataset.traces:  # each dataset of a mix asks about all
        dataset.traces[axes] = of(dataset.index)
        if dataset.index.opposite and given & set(axes):
            with suppress(DataError):  # a side that cannot be read needs no room
                dataset.traces[axes] = np.maximum(dataset.traces[axes], of(dataset.index.opposite()))
    return dataset.traces[axes]


def _stated_longest(
    dataset: DatasetPlan, label_pass: LabelPass, axes: tuple[str, ...], given: set[str]
) -> np.ndarray | None:
    """A source may state its fullest record. If that keeps all its entries, no other need be read."""
    fullest = dataset.index.source.layout().get("fullest", {})
    if not (given & set(axes) == {fullest.get("axis")} and dataset.format.lists_only(fullest["axis"])):
        return None
    if len(dataset.index.files) > 1 or dataset.index.streams or dataset.rows.parts:
        return None
    count = len(dataset.rows)
    others = {
        "values": np.zeros((count, len(axes)), int),
        "made": np.arange(count) != min(fullest["record"], count - 1),
    }
    found = label_pass.run(others)["values"].max(0)
    return found if found[axes.index(fullest["axis"])] == fullest["count"] else None


def _sides(dataset: DatasetPlan, runner: Runner) -> Iterator[DatasetPlan]:
    """Both sides of a split, so that training and validation agree on what is learnt from them."""
    yield (whole := replace(dataset, rows=dataset.rows.unsplit or dataset.rows, padding=None, targets={}))
    if dataset.index.opposite:
        other = with_format_rows(replace(whole, rows=Rows.of(dataset.index.opposite()), steps={}), runner)
        for key, step in dataset.steps.items():
            other = with_step(other, key, step, runner)
        yield other


def with_format_rows(dataset: DatasetPlan, runner: Runner) -> DatasetPlan:
    """The dataset with as many rows for each record as its format asks for."""
    rows = _wrapped(dataset.format_key, dataset.format)
    if runner.trace(dataset, lambda row, key: rows(row.record(key))) is None:
        return dataset
    return _repeated(dataset, "format", Survey(dataset, runner).measure_records(rows, fill=1))


def with_step(dataset: DatasetPlan, key: str, step: Augmentation, runner: Runner) -> DatasetPlan:
    """The dataset with one more step, and with the rows that this step leaves or makes."""
    if decides_rows(step, dataset.settings) and not dataset.learned.outline:
        counts = Survey(dataset, runner).measure(_wrapped(f"augment.{key}", step), fill=1)
        dataset = _repeated(dataset, f"augment.{key}", counts)
    return replace(dataset, steps={**dataset.steps, key: step})


def decides_rows(step: Augmentation, settings: Settings) -> bool:
    return type(step).rows is not Augmentation.rows and step.only in (None, settings.mode)


def _wrapped(key: str, plugin: Format | Augmentation) -> Callable[[Any], Any]:
    def rows(given: Any) -> Any:
        with calling(key, plugin):
            return plugin.rows(given)

    return rows


def _repeated(dataset: DatasetPlan, key: str, counts: np.ndarray) -> DatasetPlan:
    if counts.ndim > 1:
        raise _not_whole(dataset, key, f"a tensor of shape {list(counts.shape[1:])}")
    if len(wrong := counts[~(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts)))]):
        raise _not_whole(dataset, key, f"{wrong[0]:g}")
    name, limit = dataset.index.files[0].name, dataset.settings.limits.records
    if not counts.any():
        raise DataError(f"`{key}` leaves no rows of {name}. Check its options against the data.")
    if (total := counts.sum(dtype=float)) > limit:
        raise DataError(f"`{key}` makes {total:.0f} rows of {name}, above `limits.records` ({limit}).")
    if not counts.all():
        log.info(f"`{key}` gives no row for {(counts == 0).sum()} of {len(counts)} records.")
    return replace(dataset, rows=dataset.rows.repeat(key, counts.astype(np.int64)))


def _not_whole(dataset: DatasetPlan, key: str, given: str) -> PluginError:
    problem = f"`rows` must return one whole number, 0 or more, but gives {given}."
    return PluginError(problem, dataset.format_key if key == "format" else key)

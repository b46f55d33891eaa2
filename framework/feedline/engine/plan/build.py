"""From checked settings to a plan: plugins are built, data indexed, and each plugin prepared in its turn."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from feedline.config.options import stated, with_defaults
from feedline.config.settings import MixEntry, Settings
from feedline.data.demo import demo_file
from feedline.data.finding.recognition import Reader, named_reader
from feedline.data.memory import memory_splits
from feedline.data.opening import Splits, find_splits, open_index
from feedline.engine.plan.learned import Learned
from feedline.engine.plan.mix import with_shared_classes
from feedline.engine.plan.plan import DatasetPlan, Plan, RowGroup
from feedline.engine.plan.rows import RowKey, Rows
from feedline.engine.plan.runner import Program, Runner
from feedline.engine.plan.sampling import is_plain_shuffle, with_sampler
from feedline.engine.plan.siblings import FAMILY
from feedline.engine.plan.subset import with_chosen_records
from feedline.engine.plan.survey import (
    MixSurvey,
    Survey,
    bucket_rows,
    decides_rows,
    learning,
    with_format_rows,
    with_step,
)
from feedline.errors import ConfigError, under_key
from feedline.plugin.build import build_chain, build_plugin
from feedline.plugin.calls import calling, prepared
from feedline.plugin.kinds import Augmentation, Format, Padding, Sampler, Target
from feedline.render.graph.renderer import GraphRenderer
from feedline.render.opencv.renderer import OpenCvRenderer, use_one_thread
from feedline.render.renderer import Renderer

log = logging.getLogger("feedline")
_PORTABLE_ROWS = 50_000_000  # the most whose table fits in a serialised graph


class _Stages(NamedTuple):
    """The plugins after the format, before they are prepared."""

    steps: dict[str, Augmentation]
    padding: Padding | None
    targets: dict[str, Target]
    sampler: Sampler | None  # None for a plain shuffle, and in evaluation


def build_plan(settings: Settings, runner: Runner, rows: Any = None, learned: Learned | None = None) -> Plan:
    """`rows` is a Python sequence to read in place of `data.files`."""
    data, learned = settings.data, learned or Learned()
    if rows is not None and (data.files is not None or data.mix or data.source):
        raise ConfigError(
            "cannot be given beside `data.files`, `data.source` or `data.mix`. Set those to null.", "source"
        )
    # Every option is checked before any file is opened.
    entries = data.mix or {"": MixEntry(data.files)}
    formats, readers = {}, {}
    for name, entry in entries.items():
        key = f"data.mix.{name}.format" if entry.format else "format"
        with under_key(key):
            formats[name] = key, build_plugin(Format, entry.format or settings.format or {})
        with under_key(f"data.mix.{name}.source" if entry.source else "data.source"):
            readers[name] = named_reader(entry.source or data.source)
    stages = _stages(settings)

    datasets: list[DatasetPlan] = []
    for name, entry in entries.items():
        key, format = formats[name]
        splits = _find(settings, entry, readers[name], format) if rows is None else memory_splits(rows)
        first = sum(len(each.index) for each in datasets)
        dataset = replace(open_dataset(settings, splits, format), format_key=key, name=name, first_record=first)
        datasets.append(_with_format(replace(dataset, learned=learned), stages, runner))
    _require_use_of_fraction(settings, datasets)
    weights = [entry.weight for entry in entries.values()]
    return _completed(settings, with_shared_classes(datasets, runner), weights, stages, runner)


def outline_plan(settings: Settings, like: DatasetPlan, runner: Runner, learned: Learned) -> Plan:
    """A plan for its shapes and prepared plugins. It has the format of `like`, whose rows it does not read."""
    own = replace(like.settings, mode=settings.mode)
    dataset = replace(like.format_only(), settings=own, first_record=0, learned=replace(learned, outline=True))
    return _completed(settings, [dataset], [1.0], _stages(settings), runner)


def _require_use_of_fraction(settings: Settings, datasets: Sequence[DatasetPlan]) -> None:
    """In a mix, which no single dataset can judge."""
    data = settings.data
    unused = data.mix and data.split != "all" and not any(each.index.split.hashed for each in datasets)
    if unused and settings.training and "validation_fraction" in stated(data) and not data.earlier_rules:
        problem = "would have no effect: it divides no dataset of the mix. Set `data.split=train`, or set it to null."
        raise ConfigError(problem, "data.validation_fraction")


def _stages(settings: Settings) -> _Stages:
    with under_key("augment"):
        steps = build_chain(Augmentation, settings.augment)
    with under_key("padding"):
        padding = None if settings.padding is None else build_plugin(Padding, settings.padding)
    with under_key("sampler"):
        sampler = None if settings.sampler is None else build_plugin(Sampler, settings.sampler)
    sampler = sampler if sampler and settings.training and not is_plain_shuffle(sampler) else None
    with under_key("target"):
        return _Stages(steps, padding, build_chain(Target, settings.target), sampler)


def _completed(
    settings: Settings, datasets: list[DatasetPlan], weights: list[float], stages: _Stages, runner: Runner
) -> Plan:
    steps, padding, targets, sampler = stages
    for key, step in steps.items():
        datasets = [_with_step(dataset, key, step, runner, datasets) for dataset in datasets]
    groups: list[RowGroup] = []
    surveys = []
    for dataset, weight in zip(datasets, weights, strict=True):
        dataset = with_chosen_records(dataset, runner)
        first = sum(len(group.rows) for group in groups)
        dataset = replace(dataset, renderer=_for_rows(dataset, sampler), first_row=first)
        surveys.append(Survey(dataset, runner, mix=datasets))
        members, bucketed = _padded(dataset, padding, surveys[-1])
        own = [RowGroup(replace(dataset, padding=each), rows, weight) for each, rows in members]
        if settings.training and settings.multi_scale.sizes:
            own, bucketed = _at_each_size(own[0], bucketed), True
        groups += with_sampler(own, dataset, sampler, runner) if sampler and not dataset.learned.outline else own
    # One `finish` serves all datasets of a mix, but each bucket has its own.
    for key, target in targets.items():
        shares = [[group] for group in groups] if bucketed else [groups]
        groups = [each for share in shares for each in _with_target(share, key, target, runner, surveys[0])]
    return Plan(settings, groups, bucketed)


def _find(settings: Settings, entry: MixEntry, reader: Reader | None, format: Format) -> Splits:
    if entry.files is not None:
        return find_splits(entry.files, reader, format, settings.data.earlier_rules)
    if reader is not None:
        raise ConfigError("needs `data.files`, which says what it reads.", "data.source")
    log.warning(f"data.files is not set, so this runs on {settings.data.demo_records} generated demo records.")
    return find_splits(demo_file(format, settings.data.demo_records))


def open_dataset(settings: Settings, splits: Splits, format: Format) -> DatasetPlan:
    index = open_index(splits, settings)
    for record, problem in index.faults.items():
        if settings.on_bad_record == "error":
            raise index.fault(record, f"{problem} `on_bad_record=skip` goes on without it.")
    format = with_defaults(format, index.overrides, "format.", by_value=settings.data.earlier_rules)
    settings = with_defaults(settings, index.overrides)
    rows = Rows.of(index)
    return DatasetPlan(settings, _renderer(settings), rows, format)


def _renderer(settings: Settings) -> Renderer:
    if settings.renderer == "graph":
        return GraphRenderer(settings.pixels)
    use_one_thread()
    return OpenCvRenderer(settings.pixels)


def _at_each_size(group: RowGroup, bucketed: bool) -> list[RowGroup]:
    settings = group.dataset.settings
    if bucketed or settings.data.mix or group.dataset.index.streams:
        raise ConfigError("cannot go with buckets, `data.mix` or `data.read=stream`.", "multi_scale.sizes")
    return [replace(group, dataset=replace(group.dataset, scale=size)) for size in settings.multi_scale.shapes]


def _for_rows(dataset: DatasetPlan, sampler: Sampler | None) -> Renderer:
    """Evaluation gives a record's rows in turn, as a sampler may, so they can share one decode."""
    settings, rows = dataset.settings, dataset.rows
    in_runs = sampler and sampler.in_runs if settings.training else rows.record_count < len(rows)
    if settings.renderer == "graph" or not in_runs:
        return dataset.renderer
    return OpenCvRenderer(settings.pixels, latest=(FAMILY + 4 if settings.training else 4) * settings.thread_count)


def _refuse_conflicts(dataset: DatasetPlan, bucketed: bool) -> None:
    settings = dataset.settings
    if dataset.index.streams and (bucketed or settings.data.mix or settings.service.address):
        raise ConfigError("buckets, mixes and the data service need random access. Set it to `random`.", "data.read")
    if bucketed and settings.data.mix:
        raise ConfigError("buckets cannot be used with `data.mix`. Use a policy with one shape.", "padding")
    if settings.service.address and len(dataset.rows) > _PORTABLE_ROWS:
        problem = f"takes {_PORTABLE_ROWS} rows at most, since its workers are sent the table of rows. Use `shard`."
        raise ConfigError(problem, "service.address")


def _with_format(dataset: DatasetPlan, stages: _Stages, runner: Runner) -> DatasetPlan:
    dataset = replace(dataset, format=prepared(dataset.format_key, dataset.format, Survey(dataset, runner)))
    if wanted := {name for target in stages.targets.values() for name in target.extra_labels}:
        with calling(dataset.format_key, dataset.format):
            format = dataset.format.with_labels(wanted)
        if format is not dataset.format:
            dataset = replace(dataset, format=format, unbatched=wanted - Survey(dataset, runner).fields.keys())
    return with_format_rows(dataset, runner)


def _with_step(
    dataset: DatasetPlan, key: str, step: Augmentation, runner: Runner, mix: Sequence[DatasetPlan]
) -> DatasetPlan:
    step = learning(f"augment.{key}", step, Survey(dataset, runner, mix=mix))
    with under_key(f"augment.{key}"):
        if decides_rows(step, dataset.settings):
            _refuse_chance(dataset, step, runner)
        return with_step(dataset, key, step, runner)


def _padded(dataset: DatasetPlan, padding: Padding | None, survey: Survey) -> tuple[Sequence[tuple[Any, Any]], bool]:
    """The prepared policy of each bucket with its rows, and whether there are buckets."""
    buckets = None
    if padding is not None:
        padding = learning("padding", padding, survey)
        buckets = bucket_rows(padding, survey)
    _refuse_conflicts(dataset, bool(buckets))
    if buckets:
        return buckets, True
    return [(padding, range(len(dataset.rows)))], False


def _refuse_chance(dataset: DatasetPlan, step: Augmentation, runner: Runner) -> None:
    """The rows are listed once, so nothing that decides them may change between epochs."""
    if step.p != 1 or step.epochs:
        raise ConfigError("decides which rows exist, so it takes neither `p` nor `epochs`.")
    random = [f"augment.{key}" for key, each in dataset.steps.items() if each.epochs and dataset.settings.training]

    def note_draws(row: Program, key: RowKey) -> None:
        row.example(key, watch=lambda stage, _, rng: random.append(stage) if rng.drawn else None)

    runner.trace(dataset, note_draws)
    if random:
        raise ConfigError(f"decides which rows exist, so it must come before the random step `{random[0]}`.")


def _with_target(groups: list[RowGroup], key: str, target: Target, runner: Runner, first: Survey) -> list[RowGroup]:
    datasets = [group.dataset for group in groups]
    target = learning(f"target.{key}", target, MixSurvey(datasets[0], runner, first, datasets))
    return [
        replace(group, dataset=replace(group.dataset, targets={**group.dataset.targets, key: target}))
        for group in groups
    ]

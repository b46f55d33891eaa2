"""Working configs that a plugin can be put into. They come from the installed experiments, never from a list."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import tensorflow as tf
import yaml
from omegaconf import DictConfig

from feedline.config.options import build_options
from feedline.config.overrides import to_plain
from feedline.config.settings import Settings, pipeline_keys
from feedline.engine.plan.build import build_plan
from feedline.engine.plan.plan import DatasetPlan, RowGroup
from feedline.engine.plan.rows import row_key
from feedline.engine.plan.survey import Survey
from feedline.engine.run import passes
from feedline.engine.run.finish import run_targets
from feedline.engine.run.row.program import RowProgram
from feedline.errors import ConfigError, Error, PluginError, RecordError, under_key
from feedline.example.example import Example
from feedline.example.image import Image
from feedline.pipeline import Pipeline
from feedline.plugin.build import build_chain
from feedline.plugin.configs import compose, config_files
from feedline.plugin.kinds import Augmentation, Format, Plugin, Target
from feedline.plugin.record import Record

Config = dict[str, Any]
Experiment = str | Mapping[str, Any] | DictConfig
"""An experiment's name, or a whole config."""

GROUPS = {"format": "format", "augmentation": "augment", "padding": "padding", "target": "target"}
"""The config key of each kind of plugin that a pipeline is made of."""
CHAINS = ("augmentation", "target")
_LEADING = -4  # the rank of the steps that nothing may precede
_MIXING = -2  # of the steps that draw other rows
_USES_UP = 1  # of the targets that take features or labels away
_RECORDS, _BATCH_SIZE = 8, 3  # so that evaluation ends with a filler row
_LARGEST_SIDE = 256


@dataclass(frozen=True)
class Placement:
    """A plugin with its options, and where it goes. Lower ranks come first, and a config's own plugin has rank 0."""

    kind: str
    name: str
    key: str
    node: Config
    rank: int = 0

    @property
    def exclusive(self) -> bool:
        """Two steps that mix rows multiply each other's time, and two targets that use fields up mostly clash."""
        return self.rank == (_USES_UP if self.kind == "target" else _MIXING)

    @property
    def decides_rows(self) -> bool:
        return self.rank == _LEADING + 1

    @property
    def path(self) -> str:
        return f"{GROUPS[self.kind]}.{self.key}" if self.kind in CHAINS else self.kind


class _ParsedOnce:
    """Stands in for a format, and keeps the examples that it has made eagerly."""

    def __init__(self, format: Format) -> None:
        self._format, self._examples = format, dict[tuple[bytes, int], Example]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._format, name)

    def __call__(self, record: Record) -> Example:
        if not tf.executing_eagerly():
            return self._format(record)
        if (key := (record.serialized.numpy(), int(record.part))) not in self._examples:
            self._examples[key] = self._format(record)
        return self._examples[key]


@dataclass(frozen=True, eq=False)
class HostConfig:
    """A config, made small. Plugins join its `augment`, and take the place of its padding and of its targets."""

    name: str
    config: Config
    _surveys: dict[object, Survey] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(source: Experiment, overrides: Sequence[str] = ()) -> HostConfig:
        if overrides and not isinstance(source, str):
            raise ConfigError("overrides go with an experiment's name, not with a whole config.")
        given = to_plain(compose(source, overrides) if isinstance(source, str) else source)
        config = pipeline_keys(given)
        config |= {"mode": "train", "renderer": "auto", "batch_size": _BATCH_SIZE, "prefetch": {"device": None}}
        config |= {"shard": {}, "service": {}, "finish": "host"}
        config["data"] = {**config.get("data", {}), "demo_records": _RECORDS}
        # Each of these two would rule out one renderer.
        config["pixels"] = {**config.get("pixels", {}), "accurate_jpeg": True, "cache": "memory", "cache_gb": 0}
        return HostConfig(source if isinstance(source, str) else "config", config)

    def shrunk(self) -> HostConfig:
        """With a large `image_size` halved, for as long as that keeps it a multiple of 32."""
        size = list(self.config.get("image_size") or [0])
        while min(size) > _LARGEST_SIDE and not any(side % 64 for side in size):
            size = [side // 2 for side in size]
        return HostConfig(self.name, self.config | {"image_size": size}) if any(size) else self

    def __reduce__(self) -> tuple[Any, ...]:
        return HostConfig, (self.name, self.config)

    @property
    def format(self) -> str:
        return str((self.config.get("format") or {}).get("name", "mix"))

    def own(self, cls: type[Plugin]) -> dict[str, Config]:
        """The config's nodes that name this plugin, by key."""
        return _nodes_of(cls, self.config.get(GROUPS[cls.kind]))

    def with_plugins(self, placements: Sequence[Placement] = (), **keys: Any) -> Config:
        config = {**self.config, "target": {}, "omit": [], **keys}
        steps, ranks = dict(config.get("augment") or {}), dict.fromkeys(self._leading, _LEADING)
        for placed in sorted(placements, key=lambda placed: placed.rank if placed.kind == "target" else 0):
            if placed.kind == "augmentation":
                steps[placed.key] = placed.node
                ranks.setdefault(placed.key, placed.rank)
            elif placed.kind == "target":
                config["target"] = {**config["target"], placed.key: placed.node}
            else:
                config[placed.kind] = placed.node
        config["augment"] = {key: steps[key] for key in sorted(steps, key=lambda key: ranks.get(key, 0))}
        return config

    def admit(self, cls: type[Plugin], options: Mapping[str, Any] | None = None) -> Placement:
        """The first way of putting the plugin in that is not refused. If there is none, the first refusal is raised.

        A plugin that breaks in any other way is admitted: what is run with it then shows the fault.
        """
        refusals = []
        for placed in self._placements(cls, options):
            try:
                return self._try(placed)
            except Exception as error:
                if is_refusal(error):
                    refusals.append(error)
                    continue
            return placed
        raise refusals[0]

    @functools.cached_property
    def row_group(self) -> RowGroup:
        """The config's first group of rows, without targets."""
        return row_groups(self.with_plugins())[0]

    @functools.cached_property
    def _trial_dataset(self) -> DatasetPlan:
        return parsing_once(self.row_group.dataset)

    @functools.cached_property
    def _leading(self) -> list[str]:
        """The config's steps up to the last that decides rows. No random step may come before them."""
        with under_key("augment"):
            steps = build_chain(Augmentation, self.config.get("augment"))
        last = max((number for number, step in enumerate(steps.values(), 1) if decides_rows(type(step))), default=0)
        return list(steps)[:last]

    def _placements(self, cls: type[Plugin], options: Mapping[str, Any] | None) -> Iterator[Placement]:
        for key, node in self.own(cls).items():
            place: Config = {
                side: node[side] for side in node if side in ("after", "before") and cls.kind == "augmentation"
            }
            chosen = _options(node) if options is None else options
            yield Placement(cls.kind, cls.name, key, {"name": cls.name, **chosen, **place})
            return
        key = cls.name if cls.name not in (self.config.get("augment") or {}) else f"{cls.name}_tried"
        for chosen in [options] if options is not None else known_options(cls):
            for rank in _ranks(cls, chosen) if cls.kind == "augmentation" else (0,):
                yield Placement(cls.kind, cls.name, key, {"name": cls.name, **chosen}, rank)

    def _try(self, placed: Placement) -> Placement:
        """A step or a target is tried on one row, eagerly, which takes a small part of the time of a build."""
        if placed.kind not in CHAINS:
            if placed.node != self.config.get(placed.kind):
                Pipeline(self.with_plugins([placed]))
            return placed
        dataset = self._trial_dataset
        if placed.kind == "augmentation" and placed.rank == 0:
            return placed
        with under_key(GROUPS[placed.kind]):
            plugin: Any = build_chain(Target if placed.kind == "target" else Augmentation, {placed.key: placed.node})[
                placed.key
            ]
        before = dataset if placed.kind == "target" else replace(dataset, padding=None)
        before = (
            replace(before, steps={key: dataset.steps[key] for key in self._leading}) if placed.rank < 0 else before
        )
        first = row_key(self.row_group.rows[0])
        with under_key(placed.path):
            survey = self._surveys.setdefault((placed.kind, placed.rank < 0), Survey(before, passes))
            new = {placed.key: plugin.prepare(survey)}
            if decides_rows(type(plugin)):
                new[placed.key].rows(RowProgram(before).example(first))
        if placed.kind == "augmentation":
            chained = replace(dataset, steps={**before.steps, **new, **dataset.steps})
            example = RowProgram(chained).example(first)
            if placed.rank == _MIXING and any(image.axes for image in example.find(Image).values()):
                # One eager row cannot show that clips differ in length, but a trace does.
                passes.trace(chained, lambda program, key: program.example(key))
            return placed
        dataset = replace(dataset, targets=new)
        row = RowProgram(dataset).outputs(first)[1]
        features, labels = finish_eagerly(dataset, row)
        names = {name for side in row.values() for name in side if side[name].dtype != tf.string}
        return placed if names <= {*features, *labels} else replace(placed, rank=_USES_UP)


@functools.cache
def experiments() -> dict[str, HostConfig | Error]:
    """Every installed experiment, the default one first. One that cannot be composed gives its error."""
    found: dict[str, HostConfig | Error] = {}
    for name in config_files("experiment"):
        try:
            found[name] = HostConfig.of(name)
        except Error as error:
            found[name] = error
    default = HostConfig.of(compose()).config
    return dict(sorted(found.items(), key=lambda item: getattr(item[1], "config", None) != default))


def host_configs() -> list[HostConfig]:
    return [each for each in experiments().values() if isinstance(each, HostConfig)]


def known_options(cls: type[Plugin]) -> list[Config]:
    """What the class states as an example; else its defaults, and what installed configs give it."""
    if cls.example_options is not None:
        return [dict(cls.example_options)]
    group = GROUPS[cls.kind]
    nodes = [*(host.config.get(group) for host in host_configs()), *_presets(group)]
    used = [_options(node) for each in nodes for node in _nodes_of(cls, each).values()]
    used = [options for options in used if "${" not in repr(options)]
    used = list(map(_switched_on, used)) if cls.kind == "augmentation" else used
    with suppress(ConfigError):
        build_options(cls, {})
        used.insert(0, {})
    distinct = list({repr(options): options for options in used}.values()) or [{}]
    return distinct[:2] if cls.kind in CHAINS else distinct


def row_groups(config: Config) -> Sequence[RowGroup]:
    return build_plan(build_options(Settings, config), passes).groups


def parsing_once(dataset: DatasetPlan) -> DatasetPlan:
    """For trying other plugins than the format on the same few rows, where parsing would take much of the time."""
    return replace(dataset, format=cast(Format, _ParsedOnce(dataset.format)))


def finish_eagerly(dataset: DatasetPlan, row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """One row as a finished batch of one, without XLA."""
    sides = row["features"], row["labels"]
    batch = ({k: tf.expand_dims(v, 0) for k, v in side.items() if v.dtype != tf.string} for side in sides)
    return run_targets(dataset, *batch)


def as_handed(example: Example, dataset: DatasetPlan, path: str, row: int) -> Example:
    """The example with the `part` that the plugin at this config key is told."""
    part = dataset.rows.parts[path][row] if path in dataset.rows.parts else 0
    return replace(example, row=replace(example.row, part=int(part)))


def decides_rows(cls: Any) -> bool:
    return bool(cls.kind == "augmentation" and cls.rows is not Augmentation.rows)


def is_refusal(error: BaseException) -> bool:
    """A reasoned no to a config. A plugin's bug is not one, nor is a fault in a sample record."""
    return isinstance(error, Error) and not isinstance(error, PluginError | RecordError)


def _ranks(cls: Any, options: Mapping[str, Any]) -> tuple[int, ...]:
    """Where to try a step: early, and then last.

    Steps that decide rows must precede random ones. Steps that draw other rows repeat all that precedes them.
    """
    if decides_rows(cls):
        return (_LEADING + 1,)
    with suppress(ConfigError):
        return _MIXING if build_options(cls, options).examples_per_row() > 1 else -1, 1
    return -1, 1


def _nodes_of(cls: type[Plugin], group: Any) -> dict[str, Config]:
    nodes = group if cls.kind in CHAINS else {cls.kind: group}
    if not isinstance(nodes, Mapping):
        return {}
    return {key: node for key, node in nodes.items() if isinstance(node, dict) and node.get("name", key) == cls.name}


def _switched_on(options: Config) -> Config:
    """A step that never runs would pass anywhere."""
    return {key: value for key, value in options.items() if key != "only" and (key, value) != ("p", 0)}


def _options(node: Config) -> Config:
    return {key: value for key, value in node.items() if key not in ("name", "after", "before")}


@functools.cache
def _presets(group: str) -> list[Any]:
    presets = []
    for file in config_files(group).values():
        with suppress(yaml.YAMLError):  # a broken file is reported when a config chooses it
            presets.append(yaml.safe_load(file.read_bytes()))
    return presets

"""One plugin in a config that suits it, ready to be run on single rows or as a pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from feedline.base.rng import Rng
from feedline.engine.plan.plan import DatasetPlan, RowGroup
from feedline.engine.plan.rows import row_key
from feedline.engine.run.row.program import RowProgram
from feedline.errors import Error
from feedline.example.example import Example
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Augmentation, Plugin
from feedline.testing.host import (
    Config,
    Experiment,
    HostConfig,
    Placement,
    as_handed,
    finish_eagerly,
    host_configs,
    is_refusal,
    parsing_once,
    row_groups,
)

Edit = Callable[[Example], Example]
_ROWS = 4


@dataclass(frozen=True)
class _Edited(Augmentation):
    edit: Any = None

    def __call__(self, example: Example, rng: Rng) -> Example:
        return self.edit(example)


@dataclass(eq=False)
class PluginFixture:
    cls: type[Plugin]
    options: Mapping[str, Any] | None = None
    experiment: Experiment | None = None
    overrides: Sequence[str] = ()
    tolerance: float = 0.5

    @functools.cached_property
    def _home(self) -> tuple[Placement, Config, RowGroup]:
        refusals = []
        for host in self._host_configs():
            try:
                placed = host.admit(self.cls, self.options)
                if placed.kind == "augmentation":
                    placed = replace(placed, node={**placed.node, "p": 1, "epochs": None, "only": None})
                config = host.with_plugins([placed])
                return placed, config, row_groups(config)[0]
            except Error as error:
                if not is_refusal(error):
                    raise
                refusals.append(f"  {host.name}: {error}")
        remedy = "Give the class `example_options`, or give the test `options` or an `experiment`."
        raise AssertionError("\n".join([f"No config accepts {self.cls.name!r}. {remedy}", *refusals]))

    def _host_configs(self) -> Iterator[HostConfig]:
        if self.experiment is not None:
            yield HostConfig.of(self.experiment, self.overrides)
            return
        for host in sorted(host_configs(), key=lambda host: not host.own(self.cls)):
            yield HostConfig.of(host.name, self.overrides) if self.overrides else host

    @functools.cached_property
    def dataset(self) -> DatasetPlan:
        dataset = self._home[2].dataset
        return dataset if self.cls.kind == "format" else parsing_once(dataset)

    @property
    def plugin(self) -> Any:
        """The prepared instance."""
        dataset, key = self.dataset, self._home[0].key
        chains: dict[str, Any] = {"augmentation": dataset.steps, "target": dataset.targets}
        return chains[self.cls.kind][key] if self.cls.kind in chains else getattr(dataset, self.cls.kind)

    @property
    def rows(self) -> list[int]:
        """A few rows, spread over the data."""
        rows = self._home[2].rows
        return list(map(int, rows[:: max(len(rows) // _ROWS, 1)][:_ROWS]))

    def before(self, row: int, edit: Edit | None = None) -> Example:
        """The example that the plugin is handed."""
        example = RowProgram(self._up_to(edit, included=False)).example(row_key(row))
        return as_handed(example, self.dataset, self._home[0].path, row)

    def after(self, row: int, edit: Edit | None = None) -> Example:
        """The rendered example that the plugin hands on. `edit` changes it, and any partner, on the way there."""
        return RowProgram(self._up_to(edit, included=True)).example(row_key(row)).settle().render()

    def outputs(self, row: int, edit: Edit | None = None) -> dict[str, Any]:
        """One unfinished row, with the stages after the plugin left out."""
        return RowProgram(self._up_to(edit, included=True)).outputs(row_key(row))[1]

    def batch(self, row: int, edit: Edit | None = None) -> dict[str, tf.Tensor]:
        """That row's features and labels, finished, as a batch of one."""
        features, labels = finish_eagerly(self.dataset, self.outputs(row, edit))
        return {**features, **labels}

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """On the renderer that holds no Python, so that any Python in the graph is the plugin's."""
        return Pipeline({**self._home[1], "renderer": "graph"})

    @functools.cached_property
    def batches(self) -> tf.data.Dataset:
        return self.pipeline.dataset()

    def _up_to(self, edit: Edit | None, included: bool) -> DatasetPlan:
        dataset, kind, key = self.dataset, self.cls.kind, self._home[0].key
        keys = list(dataset.steps)
        earlier = [] if kind == "format" else keys[: keys.index(key)] if kind == "augmentation" else keys
        steps = {name: dataset.steps[name] for name in earlier} | ({"(test)": _Edited(edit)} if edit else {})
        if kind == "augmentation" and included:
            steps[key] = dataset.steps[key]
        padded = kind == "target" or (kind == "padding" and included)
        targets = dataset.targets if included else {}
        return replace(dataset, steps=steps, padding=dataset.padding if padded else None, targets=targets)

"""Preparing the config's sampler for a dataset's groups of rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedline.engine.plan.epoch import Visits
from feedline.engine.plan.plan import DatasetPlan, RowGroup
from feedline.engine.plan.runner import Runner
from feedline.engine.plan.survey import Survey, decides_rows
from feedline.errors import ConfigError, PluginError
from feedline.plugin.calls import calling, prepared
from feedline.plugin.kinds import Sampler


def is_plain_shuffle(sampler: Sampler) -> bool:
    return all(getattr(type(sampler), name) is getattr(Sampler, name) for name in ("visits", "rows_at"))


def with_sampler(groups: Sequence[RowGroup], dataset: DatasetPlan, sampler: Sampler, runner: Runner) -> list[RowGroup]:
    """`groups` are those of `dataset`, which has no padding yet."""
    settings = dataset.settings
    if dataset.index.streams:
        raise ConfigError("needs random access to the records. Set `data.read=random`.", "sampler")
    if sampler.whole_batches and (settings.data.mix or len(groups[0].rows) < len(dataset.rows)):
        raise ConfigError("fills whole batches, which cannot go with buckets or with `data.mix`.", "sampler")
    survey = Survey(labelled(dataset), runner)
    sampler = prepared("sampler", sampler, survey)
    with calling("sampler", sampler):
        expected = sampler.visits(survey)
        if expected is not None and np.shape(expected) != (len(dataset.rows),):
            raise PluginError(f"`visits` must give a number for each of the {len(dataset.rows)} rows.")

        def visits(rows: range | np.ndarray) -> Visits:
            if expected is None:
                return Visits(len(rows))
            return Visits.of(
                np.asarray(expected)[slice(None) if isinstance(rows, range) else rows], settings.limits.records
            )

        shared = visits(groups[0].rows)  # the sizes of `multi_scale` all have the same rows
        return [
            replace(
                group,
                dataset=replace(group.dataset, sampler=sampler),
                visits=shared if group.rows is groups[0].rows else visits(group.rows),
            )
            for group in groups
        ]


def labelled(dataset: DatasetPlan) -> DatasetPlan:
    """With the steps that decide which rows there are or what their classes are called, and no crop after those."""
    deciding = [number for number, step in enumerate(dataset.steps.values()) if decides_rows(step, dataset.settings)]
    steps = enumerate(dataset.steps.items())
    return replace(
        dataset, steps={k: step for n, (k, step) in steps if n <= max(deciding, default=-1) or step.relabels}
    )

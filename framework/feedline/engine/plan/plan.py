"""What building a pipeline results in. A plan holds no tensors, so it serves any graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.data.storage.index import Index
from feedline.engine.plan.epoch import Visits
from feedline.engine.plan.learned import Learned
from feedline.engine.plan.rows import Rows
from feedline.engine.plan.siblings import FAMILY
from feedline.plugin.kinds import Augmentation, Format, Padding, Sampler, Target
from feedline.render.renderer import Renderer

Trace = TypeVar("Trace")


class Traces(dict[Any, Any]):
    """Functions that the run has traced, which all versions of a dataset's plan share. A pickle leaves them out."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Traces, ()


@dataclass(frozen=True, eq=False)
class DatasetPlan:
    """One dataset's rows, and the prepared plugins that turn them into examples."""

    settings: Settings  # with what the data itself asks for filled in
    renderer: Renderer
    rows: Rows
    format: Format
    format_key: str = "format"
    name: str = ""  # in a mix
    first_record: int = 0  # among the records of a whole mix
    first_row: int = 0  # among its rows
    shared_classes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # of a whole mix, by field
    unbatched: Collection[str] = ()  # the fields that the format reads only for the targets
    steps: Mapping[str, Augmentation] = field(default_factory=dict)
    padding: Padding | None = None
    targets: Mapping[str, Target] = field(default_factory=dict)
    sampler: Sampler | None = None  # None for each row once, shuffled
    scale: tuple[int, int] | None = None  # one of `multi_scale.sizes`
    traces: Traces = field(default_factory=Traces)
    learned: Learned = field(default_factory=Learned)  # shared by all datasets of a plan

    @property
    def index(self) -> Index:
        return self.rows.index

    @property
    def image_size(self) -> tuple[int, int] | None:
        return (self.padding.image_size() if self.padding else None) or self.scale or self.settings.image_size

    @property
    def allows_python(self) -> bool:
        """The `graph` renderer promises a graph without Python, wherever the source can keep that promise."""
        return self.settings.renderer != "graph" or not self.index.has_ops

    @property
    def wants_siblings(self) -> bool:
        return self.settings.training and any(step.wants_siblings() for step in self.steps.values())

    def shared(self, variant: Hashable, trace: Callable[[], Trace]) -> Trace:
        """A trace of the format and the steps, which is made once for all versions of the plan that agree in those."""
        used = self.settings, self.renderer, self.rows, self.format, self.shared_classes, *self.steps.values()
        key = tuple(map(id, used)), self.name, tuple(self.steps), self.image_size, variant
        if key not in self.traces:
            self.traces[key] = trace(), used  # held, so that no other object gets one of their ids
        return self.traces[key][0]

    def key_spec(self, siblings: bool = False, made: bool = False) -> dict[str, tf.TensorSpec]:
        """Of a RowKey. Records that are not read one by one by ops arrive with their keys, unless an earlier stage has
        `made` examples of them."""
        spec = dict.fromkeys(("row", "epoch", "visit", "group"), tf.TensorSpec([], tf.int64))
        if siblings:
            spec |= {"slot": tf.TensorSpec([], tf.int64), "siblings": tf.TensorSpec([FAMILY, 3], tf.int64)}
        carried = not made and (self.index.streams or not self.index.has_ops)
        return spec | ({"serialized": tf.TensorSpec([], tf.string)} if carried else {})

    def format_only(self) -> DatasetPlan:
        return replace(self, steps={}, padding=None, targets={})


@dataclass(frozen=True, eq=False)
class RowGroup:
    """Rows that are made in one way: all of a dataset's, or those of one bucket or one size."""

    dataset: DatasetPlan
    rows: range | np.ndarray
    weight: float
    visits: Visits | None = None  # under a sampler


@dataclass(frozen=True, eq=False)
class Plan:
    """Each group is an endless run of its own epochs. Groups take turns by row, or as buckets by global step.

    The sizes of `multi_scale` are buckets that all hold the same rows, and share one run of epochs.
    """

    settings: Settings
    groups: Sequence[RowGroup]
    bucketed: bool
    allows_siblings: bool = True  # false for a run that began when all partners came from the whole dataset

    @property
    def datasets(self) -> list[DatasetPlan]:
        """Each once. Of a dataset's buckets, the last stands for all."""
        return list({group.dataset.name: group.dataset for group in self.groups}.values())

    @property
    def scaled(self) -> bool:
        return self.groups[0].dataset.scale is not None

    @property
    def lengths(self) -> list[int]:
        """Of each run's epoch."""
        sampler, groups = self.groups[0].dataset.sampler, self.groups[:1] if self.scaled else self.groups
        unit = self.settings.global_batch if sampler and sampler.whole_batches else 1
        return [-(-(group.visits.total if group.visits else len(group.rows)) // unit) * unit for group in groups]

    @property
    def rows(self) -> int:
        return sum(self.lengths)

    @property
    def steps_per_epoch(self) -> int:
        batch = self.settings.global_batch
        if self.bucketed and not self.settings.training:
            return sum(-(-len(group.rows) // batch) for group in self.groups)
        return -(-self.rows // batch)

    @property
    def allows_python(self) -> bool:
        return any(dataset.allows_python for dataset in self.datasets)

    @property
    def has_siblings(self) -> bool:
        return self.allows_siblings and self.groups[0].dataset.wants_siblings

    @property
    def portable(self) -> bool:
        """Whether its graph must run on other machines, which cannot see this one's cache."""
        return bool(self.settings.service.address)

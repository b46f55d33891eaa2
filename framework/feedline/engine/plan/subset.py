"""Which of an index's records a config reads: a side of the hash split, slices, folds, a few of each class.

None of it depends on `seed`. Resume states count on these choices, so they must not change.
"""

from __future__ import annotations

import functools
import logging
from dataclasses import replace

import numpy as np
import tensorflow as tf

from feedline.base.tensors import check
from feedline.data.finding.slices import Part
from feedline.data.finding.splits import SIDES
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import Rows
from feedline.engine.plan.runner import Runner
from feedline.engine.plan.survey import Survey
from feedline.errors import ConfigError, unknown
from feedline.example.field import Classes
from feedline.plugin.record import Record

log = logging.getLogger("feedline")
_SPLIT_BUCKETS = 1_000_000
_BAD = -1  # the class and the group of a record that is skipped


def with_chosen_records(dataset: DatasetPlan, runner: Runner) -> DatasetPlan:
    data, split = dataset.settings.data, dataset.index.split
    if dataset.learned.outline:
        return dataset
    if data.group_by and not (data.folds or split.hashed) and dataset.settings.training:
        problem = "would have no effect. Set `data.folds`, or `data.split=train` on data without a held-out split."
        raise ConfigError(problem, "data.group_by")
    if data.group_by and data.folds and len(data.mix) > 1:
        problem = "cannot keep a group on one side of the folds of several datasets. Join them, or use the hash split."
        raise ConfigError(problem, "data.group_by")
    if not (split.hashed or split.parts or data.folds or data.per_class):
        return dataset
    records = _Records(dataset, runner)
    chosen = records.side_of_hash(data.split) if split.hashed and not split.parts else records.sliced(split.parts)
    chosen = records.side_of_fold(chosen) if data.folds else chosen
    chosen = records.first_of_each_class(chosen) if data.per_class else chosen
    if not (rows := chosen[dataset.rows.records]).any():
        raise ConfigError(f"leaves none of the {len(rows)} rows.", "data.split")
    return replace(dataset, rows=dataset.rows.choose(rows))


class _Records:
    """Each choice is a bool for every record of the index."""

    def __init__(self, dataset: DatasetPlan, runner: Runner) -> None:
        self._dataset, self._data, self._index = dataset, dataset.settings.data, dataset.index
        self._survey = Survey(replace(dataset.format_only(), rows=Rows.of(dataset.index)), runner)

    def side_of_hash(self, side: str) -> np.ndarray:
        def bucket(record: Record) -> tf.Tensor:
            source_id = self._dataset.format.source_id(record)
            identity = tf.where(source_id == "", record.serialized, source_id)
            return tf.cast(tf.strings.to_hash_bucket_fast(identity, _SPLIT_BUCKETS), tf.int32)

        data = self._data
        if data.group_by:
            buckets = self._groups % _SPLIT_BUCKETS
        else:
            buckets = self._survey.measure_records(bucket, _SPLIT_BUCKETS)
        if not (chosen := (buckets < data.validation_fraction * _SPLIT_BUCKETS) == (side == "validation")).any():
            raise ConfigError(f"leaves none of the {len(chosen)} rows on the {side} side.", "data.validation_fraction")
        return chosen

    def sliced(self, parts: tuple[Part, ...]) -> np.ndarray:
        index = self._index
        chosen, by_class = np.full(len(index), not parts), index.source.layout().get("stored", {}).get("by_class")
        for part in parts:
            own = [part.name == "all" or part.name in file.splits for file in index.files]
            records = np.flatnonzero(
                np.repeat(own, np.diff(index.starts)) & (not part.side or self.side_of_hash(part.side))
            )
            per_class = bool(by_class and part.in_percent and self._field)
            for members in self._by_class(records) if per_class else [records]:
                if not len(taken := members[part.of(len(members))]):
                    what = f"the class {self._name(members[0])}" if per_class else f"the split {part.name!r}"
                    raise ConfigError(f"leaves none of the {len(members)} records of {what}.", "data.split")
                chosen[taken] = True
        return chosen

    def side_of_fold(self, pool: np.ndarray) -> np.ndarray:
        data, records, held_out = self._data, np.flatnonzero(pool), np.zeros_like(pool)
        classes = self._classes[records] if self._field else np.zeros(len(records), int)
        assert data.folds
        if data.group_by:
            folds = _folds_of_groups(self._groups[records], classes, data.folds)
        else:  # dealt out like cards, one class after the other
            folds = np.empty(len(records), int)
            folds[np.lexsort([_fixed_order(len(records)), classes])] = np.arange(len(records)) % data.folds
        if (used := len(np.unique(folds))) < data.folds:
            what = f"values of {data.group_by!r}" if data.group_by else "records"
            raise ConfigError(f"is {data.folds}, but there are only {used} {what}, so a fold is empty.", "data.folds")
        held_out[records[folds == data.fold]] = True
        for members in self._by_class(records) if self._field else ():
            if held_out[members].all():
                problem = f"holds out all records of the class {self._name(members[0])}, which leaves none to train on."
                raise ConfigError(problem, "data.fold")
        if absent := len(np.setdiff1d(classes, classes[folds == data.fold])):
            log.warning(f"The held-out fold lacks {absent} of the classes, which have too few records or groups.")
        training = data.split == "train" if data.split in SIDES else self._dataset.settings.training
        return pool & (held_out != training)

    def first_of_each_class(self, pool: np.ndarray) -> np.ndarray:
        if not self._field:
            raise ConfigError("needs one class for each record, which this format does not give.", "data.per_class")
        chosen, count = np.zeros_like(pool), self._data.per_class
        assert count
        members = self._by_class(np.flatnonzero(pool))
        for own in members:
            chosen[own[:count]] = True
        if short := [own for own in members if len(own) < count]:
            log.warning(f"{len(short)} classes have fewer than {count} records, such as {self._name(short[0][0])}.")
        return chosen

    @functools.cached_property
    def _field(self) -> str | None:
        """The one that gives each record a single class."""
        fields = self._survey.fields.items()
        return next((name for name, found in fields if isinstance(found, Classes) and not found.value.shape.rank), None)

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        return self._survey.measure(lambda example: example[str(self._field)], _BAD)

    @functools.cached_property
    def _groups(self) -> np.ndarray:
        """A hash of each record's value of `data.group_by`."""
        name, fields, schema = str(self._data.group_by), self._survey.fields, self._index.schema

        def hashed(value: tf.Tensor) -> tf.Tensor:
            text = value if value.dtype == tf.string else tf.as_string(value)
            text = tf.strings.reduce_join(text, separator=",")
            with tf.control_dependencies(check(text != "", name, "it is missing, but `data.group_by` needs it.")):
                return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)

        if name in fields:
            return self._survey.measure(lambda example: hashed(example[name]), _BAD)
        if not (stored := schema.first_with(name)[name]):
            raise ConfigError(unknown("field or key", name, {*fields, *schema.keys()}), "data.group_by")
        dtype = {bytes: tf.string, int: tf.int64, float: tf.float32}[type(stored[0])]
        return self._survey.measure_records(lambda record: hashed(record.parse({name: dtype})[name]), _BAD)

    def _by_class(self, records: np.ndarray) -> list[np.ndarray]:
        """The records of each class, in their order."""
        records = records[self._classes[records] != _BAD]
        records = records[np.argsort(self._classes[records], kind="stable")]
        return np.split(records, np.flatnonzero(np.diff(self._classes[records])) + 1)

    def _name(self, record: int) -> str:
        id = int(self._classes[record])
        return repr(self._survey.field(str(self._field), Classes).names.get(id, id))


def _fixed_order(count: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(count)  # NumPy promises that this generator never changes


def _folds_of_groups(groups: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Each group, the largest first, goes to the fold that has least of its classes, and then fewest records."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    _, classes, totals = np.unique(classes, return_inverse=True, return_counts=True)
    members = np.split(classes[np.argsort(groups, kind="stable")], sizes.cumsum()[:-1])
    shares, records, folds = np.zeros((count, len(totals))), np.zeros(count, int), np.empty(len(sizes), int)
    for group in np.argsort(-sizes, kind="stable"):
        own, counts = np.unique(members[group], return_counts=True)
        fold = folds[group] = np.lexsort([records, (shares[:, own] * (counts / totals[own])).sum(1).round(12)])[0]
        shares[fold, own] += counts / totals[own]
        records[fold] += sizes[group]
    return folds[groups]

"""From keys to unfinished batches, under the config's policy for bad records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.base.rng import Rng
from feedline.base.tensors import zeros_of
from feedline.data.storage.index import UNREAD
from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import Plan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.siblings import in_place_of
from feedline.engine.plan.stream import Stream
from feedline.engine.plan.table import Table
from feedline.engine.run.batch.guard import Guard, Outputs
from feedline.engine.run.batch.lean import flat_mapped
from feedline.engine.run.blame import blame
from feedline.engine.run.row.graph import BatchRowGraph

Dataset: TypeAlias = tf.data.Dataset
_SUBSTITUTES = 64
_FEW_ROWS = 1000


def unfinished_batches(plan: Plan, graphs: Sequence[BatchRowGraph], start: int, first_step: tf.Tensor) -> Dataset:
    """Batches of `features`, `labels`, `counts`, `bad` (the record that a row replaces, or -1) and `fault` (the text
    of an error that must end the run, or "")."""

    def batches(step: tf.Tensor) -> Dataset:
        order, settings = Order(plan), plan.settings
        keys, most = order.steps(start, step), order.most_members(start)
        # A stream would fill its buffer again, and the data service divides the keys among its workers.
        first_alone = not (plan.portable or plan.datasets[0].index.streams)
        batcher = _Batcher(plan, graphs, order)
        return batcher.batches(keys, settings.batch_size, settings.thread_count, most, first_alone)

    if plan.portable or plan.rows < _FEW_ROWS:
        return batches(first_step)
    # Inside `flat_map`, each iterator maps the tables itself, and serialising the dataset does not copy them.
    # That delays the first batch a little, which a small table is not worth.
    return flat_mapped(Dataset.from_tensors(first_step), batches)


def count_names(graphs: Sequence[BatchRowGraph]) -> list[str]:
    return sorted({name for graph in graphs for name in graph.count_names})


class _Batcher(Guard):
    def __init__(self, plan: Plan, graphs: Sequence[BatchRowGraph], order: Order) -> None:
        self._settings, self._groups, self._graphs, self._order = plan.settings, plan.groups, graphs, order
        self._counts = count_names(graphs)
        tables = functools.cache(functools.partial(Table.of, embedded=plan.portable))
        self._tables = [tables(group.dataset.rows) for group in plan.groups]
        self.reads_batches = any(graph.reads_batches for graph in graphs)
        self.short_axes = all(graph.function.short_axes for graph in graphs)
        self.stages = len(graphs[0].functions) - 1
        self._plan, self.allows_python = plan, plan.allows_python

    def twin(self) -> _Batcher:
        return _Batcher(self._plan, self._graphs, Order(self._plan))

    def read_batch(self, keys: RowKey) -> RowKey:
        if len(self._graphs) == 1:
            return {**keys, "serialized": self._graphs[0].read(keys["row"], self._tables[0])}
        serialized = tf.fill(tf.shape(keys["row"]), UNREAD)
        for group, graph in enumerate(self._graphs):
            if graph.reads_batches:
                own = keys["group"] == group
                serialized = tf.where(own, graph.read(tf.where(own, keys["row"], -1), self._tables[group]), serialized)
        return {**keys, "serialized": serialized}

    def for_row(self, stage: int, key: RowKey, made: Any) -> Any:
        def row(group: int, key: RowKey) -> Any:
            graph = self._graphs[group]
            row = graph.functions[stage].for_row(key, self._tables[group], made)
            if stage == self.stages and graph.count_names != self._counts:
                counts = dict(zip(graph.count_names, tf.unstack(row["counts"]), strict=True))
                row["counts"] = tf.convert_to_tensor([counts.get(name, 0) for name in self._counts], tf.int32)
            return row

        return self._by_group(row, key)

    def for_batch(self, stage: int, rows: Any, made: Any) -> Outputs:
        return self._graphs[0].functions[stage].for_batch(rows, self._tables[0], made)

    def complete(self, batch: Outputs, keys: RowKey, threads: int, most: int | None) -> Outputs:
        sound = {"bad": -np.ones(keys["row"].shape, np.int64), "fault": tf.fill(keys["row"].shape, "")}
        return self._graphs[0].complete(batch, threads, most, self._graphs[1:]) | sound

    def filler(self, key: RowKey) -> Outputs:
        def zeros(group: int, _: RowKey) -> Outputs:
            row = zeros_of(self._graphs[group].spec)
            none = row["features"]["record"] = tf.constant(-1, tf.int64)
            return {**row, "counts": tf.zeros(len(self._counts), tf.int32), "bad": none, "fault": ""}

        return self._by_group(zeros, key)

    def on_failure(self, failed: RowKey, keys: RowKey) -> Dataset:
        """A filler in evaluation. In training, a row that depends only on the one that failed."""

        def blamed(group: int, key: RowKey) -> Outputs:
            record, text = blame(self._graphs[group], self._tables[group], key)
            skipped = (record >= 0) & (self._settings.on_bad_record == "skip")
            return {"bad": record + self._groups[group].dataset.first_record, "fault": tf.where(skipped, "", text)}

        def replaced(verdict: Outputs) -> Dataset:
            rows = Dataset.from_tensors(failed).map(self.filler)
            if self._settings.training and self._settings.on_bad_record == "skip":
                # Draws depend on the visit. Real visits are never negative, so a substitute repeats no row's draws.
                others = self._substitutes(failed, keys).map(lambda other: {**other, "visit": -1 - failed["visit"]})
                rows = flat_mapped(others, lambda other: self.attempt(in_place_of(failed, other))).concatenate(rows)
            return rows.map(lambda row: {**row, **verdict})

        return Dataset.from_tensors(failed).map(lambda key: self._by_group(blamed, key)).flat_map(replaced)

    def ends_run(self, row: Outputs) -> tf.Tensor:
        return row["fault"] != ""

    def _by_group(self, function: Callable[[int, RowKey], Any], key: RowKey) -> Any:
        branches = [functools.partial(function, group, key) for group in range(len(self._groups))]
        return branches[0]() if len(branches) == 1 else tf.switch_case(tf.cast(key["group"], tf.int32), branches)

    def _substitutes(self, failed: RowKey, keys: RowKey) -> Dataset:
        def drawn(group: int, key: RowKey) -> tf.Tensor:
            count = len(self._groups[group].rows)
            rng = Rng(self._settings.seed, tf.stack([key["visit"], key["row"]]), ("substitute",))
            places = rng.permutation(count) if count <= _SUBSTITUTES else rng.integer(0, count, [_SUBSTITUTES])
            return self._order.row(group, tf.cast(places, tf.int64))

        rows = self._by_group(drawn, failed)
        if "serialized" not in failed:
            return Dataset.from_tensor_slices(rows).map(lambda row: {"row": row})
        # A stream cannot jump. So the substitutes are the batch's other rows, and then the stream's first rows.
        streamed = self._groups[0].dataset.rows
        first = (
            Stream(streamed)
            .one_pass(len(streamed))
            .take(_SUBSTITUTES)
            .map(lambda key: {**key, "epoch": failed["epoch"]})
        )
        own = {name: keys[name] for name in first.element_spec}
        return Dataset.from_tensor_slices(own).concatenate(first.repeat(2).skip(rows[0] % _SUBSTITUTES))

"""From keys to unfinished batches, under the config's policy for bad records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.plan.plan import Plan
from feedline.plan.rows import RowKey, row_key
from feedline.plan.sampler import Sampler
from feedline.plan.table import Table
from feedline.rng import Rng
from feedline.run.faults import fail_with
from feedline.run.guard import Guard, Outputs
from feedline.run.program import RowProgram
from feedline.run.row_graph import BatchRowGraph
from feedline.sources.index import UNREAD
from feedline.sources.ops import places
from feedline.tensors import zeros_of

Dataset: TypeAlias = tf.data.Dataset
_SUBSTITUTES = 64


def unfinished_batches(plan: Plan, graphs: Sequence[BatchRowGraph], start: int, first_step: tf.Tensor) -> Dataset:
    """Batches of `features`, `labels`, `counts`, and `bad`: the record that a row replaces, or -1."""

    def batches(step: tf.Tensor) -> Dataset:
        sampler, settings = Sampler(plan), plan.settings
        return _Batcher(plan, graphs, sampler).batches(
            sampler.steps(start, step), settings.batch_size, settings.thread_count
        )

    if plan.portable:
        return batches(first_step)
    # Inside `flat_map`, each iterator maps the tables itself, and serialising the dataset does not copy them.
    return Dataset.from_tensors(first_step).flat_map(batches)


def count_names(graphs: Sequence[BatchRowGraph]) -> list[str]:
    return sorted({name for graph in graphs for name in graph.count_names})


class _Batcher(Guard):
    def __init__(self, plan: Plan, graphs: Sequence[BatchRowGraph], sampler: Sampler) -> None:
        self._settings, self._groups, self._graphs, self._sampler = plan.settings, plan.groups, graphs, sampler
        self._counts = count_names(graphs)
        tables = functools.cache(functools.partial(Table.of, embedded=plan.portable))
        self._tables = [tables(group.dataset.rows) for group in plan.groups]
        self.reads_batches = any(graph.reads_batches for graph in graphs)

    def read_batch(self, keys: RowKey) -> RowKey:
        if len(self._graphs) == 1:
            return {**keys, "serialized": self._graphs[0].read(keys["row"], self._tables[0])}
        serialized = tf.fill(keys["row"].shape, UNREAD)
        for group, graph in enumerate(self._graphs):
            if graph.reads_batches:
                own = keys["group"] == group
                serialized = tf.where(own, graph.read(tf.where(own, keys["row"], -1), self._tables[group]), serialized)
        return {**keys, "serialized": serialized}

    def make(self, key: RowKey) -> Outputs:
        return self._by_group(self._row, key)

    def complete(self, batch: Outputs, threads: int) -> Outputs:
        return self._graphs[0].complete(batch, threads)

    def filler(self, key: RowKey) -> Outputs:
        def zeros(group: int, _: RowKey) -> Outputs:
            row = zeros_of(self._graphs[group].spec)
            none = row["features"]["record"] = tf.constant(-1, tf.int64)
            return {**row, "counts": tf.zeros(len(self._counts), tf.int32), "bad": none}

        return self._by_group(zeros, key)

    def on_failure(self, failed: RowKey, keys: RowKey) -> Dataset:
        def fail(key: RowKey) -> Outputs:
            fail_with(self._by_group(self._message, key))
            return self.filler(key)

        if self._settings.on_bad_record == "error":
            return Dataset.from_tensors(failed).map(fail)
        return self._replace(failed, keys)

    def _by_group(self, function: Callable[[int, RowKey], Any], key: RowKey) -> Any:
        branches = [functools.partial(function, group, key) for group in range(len(self._groups))]
        return branches[0]() if len(branches) == 1 else tf.switch_case(tf.cast(key["group"], tf.int32), branches)

    def _row(self, group: int, key: RowKey) -> Outputs:
        row, own = self._graphs[group](key, self._tables[group]), self._graphs[group].count_names
        if own != self._counts:
            counts = dict(zip(own, tf.unstack(row["counts"]), strict=True))
            row["counts"] = tf.convert_to_tensor([counts.get(name, 0) for name in self._counts], tf.int32)
        return {**row, "bad": tf.constant(-1, tf.int64)}

    def _replace(self, failed: RowKey, keys: RowKey) -> Dataset:
        """A filler in evaluation. In training, a row that depends only on the one that failed."""

        def record(group: int, key: RowKey) -> tf.Tensor:
            return self._tables[group].entry(key["row"]).record + self._groups[group].dataset.first_record

        def candidates(group: int, key: RowKey) -> tf.Tensor:
            count = len(self._groups[group].rows)
            rng = Rng(self._settings.seed, tf.stack([key["visit"], key["row"]]), ("substitute",))
            drawn = rng.permutation(count) if count <= _SUBSTITUTES else rng.integer(0, count, [_SUBSTITUTES])
            return self._sampler.row(group, tf.cast(drawn, tf.int64))

        rows = Dataset.from_tensors(failed).map(self.filler)
        if self._settings.training:
            if "serialized" in failed:  # a stream has only the rest of the batch at hand
                others = Dataset.from_tensor_slices(keys)
            else:
                others = Dataset.from_tensor_slices(self._by_group(candidates, failed))
                others = others.map(lambda row: {**failed, "row": row})
            # Draws depend on the visit. Real visits are never negative, so a substitute repeats no row's draws.
            others = others.map(lambda other: {**other, "visit": -1 - failed["visit"]})
            rows = self.attempt(others).concatenate(rows)
        bad = self._by_group(record, failed)
        return rows.map(lambda row: {**row, "bad": bad})

    def _message(self, group: int, key: RowKey) -> tf.Tensor:
        dataset = self._groups[group].dataset
        remedy = "`feedline check` lists every bad record, and `on_bad_record=skip` goes on without them."
        if self._settings.renderer == "graph" and dataset.index.has_ops:  # which promises a graph without Python
            record = self._tables[group].entry(key["row"]).record
            return places(dataset.index, record[None])[0] + f" cannot be used. {remedy}"

        def explain(row: np.ndarray, epoch: np.ndarray, visit: np.ndarray) -> bytes:
            fault = RowProgram(dataset).diagnose(row_key(row, epoch=epoch, visit=visit))
            return f"{fault} {remedy}".encode(errors="replace")

        message = tf.numpy_function(explain, [key["row"], key["epoch"], key["visit"]], tf.string, stateful=False)
        return tf.ensure_shape(message, [])

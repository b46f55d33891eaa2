"""Work on one row as a TensorFlow function. Tracing is most of the start-up time, so it happens once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from feedline.example.kind_faults import of_each
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.table import Table
from feedline.render.opencv.deferred import Deferred
from feedline.run.guard import Outputs
from feedline.run.program import RowProgram
from feedline.sources.index import UNREAD
from feedline.sources.ops import read_many
from feedline.tensors import specs_of


class RowGraph:
    """The table is an argument and not a constant, so the function can be called in any graph, an Estimator's too.

    With `defer`, the pictures among the work's `features` wait for `complete`.
    """

    def __init__(self, dataset: DatasetPlan, work: Callable[[RowProgram, RowKey], Outputs], defer: bool = True) -> None:
        self.dataset, self.deferred = dataset, Deferred()

        def row(key: RowKey, table: tuple[tf.Tensor, ...]) -> Outputs:
            program = RowProgram(dataset, Table(dataset.rows, table))
            outputs = work(program, key)
            self.spec: Outputs = specs_of(outputs)
            if defer and "features" in outputs:
                outputs["features"] = self.deferred.postpone(outputs["features"], program.render_plans)
            return outputs

        self.function = tf.function(row, autograph=False).get_concrete_function(dataset.key_spec, Table.SPEC)

    def __call__(self, key: RowKey, table: Table) -> Outputs:
        whole = {name: key[name] if name in key else tf.constant(UNREAD) for name in self.dataset.key_spec}
        return self.function(whole, table.tensors)

    @property
    def reads_batches(self) -> bool:
        return not (self.dataset.index.has_ops or self.dataset.index.streams)

    def read(self, rows: tf.Tensor, table: Table) -> tf.Tensor:
        """The records of a vector of rows, in one call. A row of -1 gives UNREAD."""
        return read_many(self.dataset.index, tf.where(rows >= 0, table.entry(tf.maximum(rows, 0)).record, -1))

    def complete(self, batch: Outputs, threads: int, others: Sequence[RowGraph] = ()) -> Outputs:
        """The batch's rows may also be those of `others`, which defer the same renders."""
        if not self.deferred.renders:
            return batch
        specs = {
            name: spec.most_specific_common_supertype([other.spec["features"][name] for other in others])
            for name, spec in self.spec["features"].items()
        }
        return {**batch, "features": self.deferred.complete(batch["features"], specs, threads)}


class BatchRowGraph(RowGraph):
    """A row of the pipeline's batches: `features`, `labels`, and `counts` in the order of `count_names`."""

    def __init__(self, dataset: DatasetPlan, defer: bool) -> None:
        self._defer = defer
        super().__init__(dataset, self._row, defer)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchRowGraph, (self.dataset, self._defer)

    def _row(self, program: RowProgram, key: RowKey) -> Outputs:
        example, row = program.outputs(key)
        self.fields = of_each(example.fields, lambda found: found.describe())
        self.count_names = sorted(example.counts)
        self.partner_draws, self.checks_after_format = program.partner_draws, program.checks_after_format
        return {**row, "counts": tf.convert_to_tensor([example.counts[name] for name in self.count_names], tf.int32)}


def batch_row_graphs(datasets: Sequence[DatasetPlan]) -> list[BatchRowGraph]:
    """The graphs of a mix or of buckets. Their rows must look alike, so either all defer the same renders or none."""
    graphs = [BatchRowGraph(dataset, defer=True) for dataset in datasets]
    if all(graph.deferred == graphs[0].deferred for graph in graphs):
        return graphs
    return [BatchRowGraph(graph.dataset, defer=False) if graph.deferred.renders else graph for graph in graphs]

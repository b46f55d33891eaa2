"""All that is traced for a dataset's rows: the stages before its mixes, the work on a row, and its waiting jobs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from feedline.base.tensors import specs_of
from feedline.data.ops import read_many
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.table import Table
from feedline.engine.run.batch.guard import Outputs
from feedline.engine.run.row.function import RowFunction
from feedline.engine.run.row.program import RowProgram
from feedline.engine.run.row.stage import stages_of
from feedline.example.kind_faults import of_each
from feedline.render.job import Sheet

# With fewer rows, vectorizing takes longer than it saves: evaluation is one pass, and so small a training is a trial.
FEWEST_TO_VECTORIZE = {"training": 64, "evaluation": 500}


class RowGraph:
    """With `defer`, the pictures that the work leaves in `program.jobs` wait for `complete`. With `siblings`, it takes
    keys that have those. With `vectorize`, its `functions` leave to the batch what they can."""

    def __init__(
        self,
        dataset: DatasetPlan,
        work: Callable[[RowProgram, RowKey], Outputs],
        *,
        defer: bool = True,
        siblings: bool = False,
        vectorize: bool = False,
    ) -> None:
        self.dataset, defers = dataset, dataset.renderer.defers
        stages = stages_of(dataset, defer and defers, vectorize) if siblings else []
        defer &= defers or vectorize  # what a warp depends on can then be vectorized
        last = stages[-1] if stages else None

        def row(program: RowProgram, key: RowKey) -> Outputs:
            outputs, sheet = work(program, key), Sheet(last.nodes if last else ())
            self.spec: Outputs = specs_of(outputs)
            self._nodes = sheet.nodes
            self._roots: dict[tuple[str, str], int] = {}
            for side in [side for side in ("features", "labels") if side in outputs and program.jobs]:
                for name in [name for name, value in outputs[side].items() if value.ref() in program.jobs]:
                    self._roots[side, name] = sheet.add(program.jobs[outputs[side].pop(name).ref()])
            return outputs | ({"values": (*sheet.values,)} if self._roots else {})

        self.function = RowFunction(dataset, row, last, siblings=siblings, defer=defer, vectorize=vectorize)
        self.functions = [*(stage.function for stage in stages), self.function]

    @property
    def jobs(self) -> object:
        """Graphs for which this is equal can share a batch's call of the renderer."""
        return self._nodes, self._roots, [each.batch_specs.get("values") for each in self.functions]

    @property
    def reads_batches(self) -> bool:
        return not (self.dataset.index.has_ops or self.dataset.index.streams)

    def read(self, rows: tf.Tensor, table: Table) -> tf.Tensor:
        """The records of a vector of rows, in one call. A row of -1 gives UNREAD."""
        return read_many(self.dataset.index, tf.where(rows >= 0, table.entry(tf.maximum(rows, 0)).record, -1))

    def complete(self, batch: Outputs, threads: int, most: int | None, others: Sequence[RowGraph] = ()) -> Outputs:
        """The batch with its pictures. Its rows may also be those of `others`, which have the same `jobs`.

        Its `values` are those of all stages, which ran for `most` rows at most, and then its own.
        """
        values = (batch := dict(batch)).pop("values", ())
        if self._roots:
            painted = self.dataset.renderer.paint_batch(self._nodes, values, [*self._roots.values()], threads, most)
            for (side, name), pictures in zip(self._roots, painted, strict=True):
                spec = self.spec[side][name].most_specific_common_supertype([each.spec[side][name] for each in others])
                if not spec.shape.is_fully_defined():  # the renderer knows only this graph's shape
                    pictures = tf.raw_ops.PlaceholderWithDefault(input=pictures, shape=[pictures.shape[0], *spec.shape])
                batch[side] = {**batch.get(side, {}), name: tf.ensure_shape(pictures, [None, *spec.shape])}
        return batch


class BatchRowGraph(RowGraph):
    """A row of the pipeline's batches: `features`, `labels`, and `counts` in the order of `count_names`."""

    def __init__(self, dataset: DatasetPlan, **options: bool) -> None:
        self._options = options
        super().__init__(dataset, self._row, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(BatchRowGraph, self.dataset, **self._options), ()

    def _row(self, program: RowProgram, key: RowKey) -> Outputs:
        example, row = program.outputs(key)
        self.fields = of_each(example.fields, lambda found: found.describe())
        self.count_names = sorted(example.counts)
        self.partner_draws, self.checks_after_format = program.partner_draws, program.checks_after_format
        return {**row, "counts": tf.convert_to_tensor([example.counts[name] for name in self.count_names], tf.int32)}


def vectorizes(plan: Plan) -> bool:
    """A batch's rows may come from several groups, so only a group that is alone is vectorized."""
    return len(plan.groups) == 1 and worth_vectorizing(plan.groups[0].dataset)


def worth_vectorizing(dataset: DatasetPlan) -> bool:
    return len(dataset.rows) >= FEWEST_TO_VECTORIZE["training" if dataset.settings.training else "evaluation"]


def batch_row_graphs(plan: Plan) -> list[BatchRowGraph]:
    """The graphs of a mix or of buckets. Their rows must look alike, so either all defer the same jobs or none."""
    graph_of = functools.partial(BatchRowGraph, siblings=plan.has_siblings)
    graphs = [graph_of(group.dataset, vectorize=vectorizes(plan)) for group in plan.groups]
    if all(graph.jobs == graphs[0].jobs for graph in graphs):
        return graphs
    return [graph_of(group.dataset, defer=False) for group in plan.groups]

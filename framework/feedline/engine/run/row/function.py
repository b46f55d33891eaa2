"""Work on one row as TensorFlow functions. Tracing is most of the start-up time, so it happens once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from feedline.base.graph_mode import eagerly
from feedline.base.tracing import called, traced, traced_flat
from feedline.data.storage.index import UNREAD
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.table import Table
from feedline.engine.run.row.program import RowProgram
from feedline.engine.run.row.vectorize.split import Split

if TYPE_CHECKING:
    from feedline.engine.run.row.stage import Stage


class RowFunction:
    """With `siblings` its keys have those, and with an `earlier` stage it goes on from what that has made. With
    `vectorize`, `for_row` leaves to `for_batch` what it can. `defer` goes to the program that `work` is given.

    The table is an argument and not a constant, so the function can be called in any graph, an Estimator's too.
    """

    def __init__(
        self,
        dataset: DatasetPlan,
        work: Callable[[RowProgram, RowKey], Any],
        earlier: Stage | None,
        *,
        siblings: bool,
        defer: bool,
        vectorize: bool,
    ) -> None:
        def row(key: RowKey, table: tuple[tf.Tensor, ...], made: Any) -> Any:
            program = RowProgram(dataset, Table(dataset.rows, table), (earlier, made) if earlier else None, defer)
            outputs = work(program, key)
            self.short_axes = program.short_axes
            return outputs

        made = earlier.function.batch_specs["made"] if earlier else ()
        self._specs, self._vectorize = (dataset.key_spec(siblings, bool(earlier)), Table.SPEC, made), vectorize
        self.concrete = traced(row, *self._specs)

    def for_row(self, key: RowKey, table: Table, made: Any = ()) -> Any:
        whole = {name: key[name] if name in key else tf.constant(UNREAD) for name in self._specs[0]}
        if self._vectorize:
            return self._split.row(tf.nest.flatten((whole, table.tensors, made)))
        return called(self.concrete, whole, table.tensors, made)

    def for_batch(self, rows: Any, table: Table, made: Any = ()) -> Any:
        """The work's outputs for all rows, from the stacked results of `for_row`."""
        return called(self._batch, self._split.branches(rows), table.tensors, made) if self._vectorize else rows

    @property
    def batch_specs(self) -> Any:
        """Of the results of `for_batch`. See `Split.batch` for those whose first dimension differs."""

        def stacked(each: tf.Tensor) -> Any:
            if each.shape.is_fully_defined():
                return tf.TensorSpec([None, *each.shape], each.dtype)
            return tf.TensorSpec(each.shape, each.dtype), tf.TensorSpec([None], tf.int32)

        return tf.nest.map_structure(stacked, self.concrete.structured_outputs)

    @functools.cached_property
    def _split(self) -> Split:
        """A pipeline that never gives a batch need not make it."""
        return Split(self.concrete, range(len(self._specs[0]), len(tf.nest.flatten(self._specs))), self.short_axes)

    @functools.cached_property
    def _batch(self) -> Any:
        def batch(passed: tuple[tf.Tensor, ...], *shared: Any) -> Any:
            outputs = self._split.batch(passed, [None] * len(self._specs[0]) + tf.nest.flatten(shared))
            return tf.nest.pack_sequence_as(self.concrete.structured_outputs, outputs)

        return eagerly(lambda: traced_flat(batch, self._split.passed, *self._specs[1:]))

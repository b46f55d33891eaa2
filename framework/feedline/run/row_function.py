"""Work on one row as TensorFlow functions. Tracing is most of the start-up time, so it happens once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.table import Table
from feedline.run.vectorize.split import Split
from feedline.sources.index import UNREAD
from feedline.tensors import Call, called, traced


class RowFunction:
    """`work` gets a key, the table and what an earlier stage has `made`. `made` here holds the specs of that.

    The table is an argument and not a constant, so the function can be called in any graph, an Estimator's too.
    """

    def __init__(
        self,
        dataset: DatasetPlan,
        spec: Mapping[str, tf.TensorSpec],
        made: Any,
        work: Callable[[RowKey, Table, Any], Any],
    ) -> None:
        def row(key: RowKey, table: tuple[tf.Tensor, ...], made: Any) -> Any:
            return work(key, Table(dataset.rows, table), made)

        self._specs = dict(spec), Table.SPEC, made
        self.concrete = self._row = traced(row, *self._specs)
        self._batch: Any = None

    def vectorize(self, ragged: bool) -> None:
        """From now on, `for_row` does only what must be done for each row, and leaves the rest to `for_batch`."""
        keys, count = len(self._specs[0]), len(tf.nest.flatten(self._specs))
        split = Split(self.concrete, range(keys, count), ragged)

        def batch(passed: tuple[tf.Tensor, ...], *shared: Any) -> Any:
            outputs = split.batch(passed, [None] * keys + tf.nest.flatten(shared))
            return tf.nest.pack_sequence_as(self.concrete.structured_outputs, outputs)

        self._row = traced(lambda *inputs: split.row(tf.nest.flatten(inputs)), *self._specs)
        passed = tuple(tf.TensorSpec([None, *each.shape], each.dtype) for each in self._row.outputs)
        self._batch = traced(batch, passed, *self._specs[1:])

    def for_row(self, key: RowKey, table: Table, made: Any = (), call: Call = called) -> Any:
        whole = {name: key[name] if name in key else tf.constant(UNREAD) for name in self._specs[0]}
        return call(self._row, whole, table.tensors, made)

    def for_batch(self, rows: Any, table: Table, made: Any = (), call: Call = called) -> Any:
        """The work's outputs for all rows, from the stacked results of `for_row`."""
        return call(self._batch, rows, table.tensors, made) if self._batch else rows

    @property
    def batch_specs(self) -> Any:
        """Of the results of `for_batch`."""
        if self._batch:
            return tf.nest.map_structure(tf.TensorSpec.from_tensor, self._batch.structured_outputs)
        outputs = self.concrete.structured_outputs
        return tf.nest.map_structure(lambda each: tf.TensorSpec([None, *each.shape], each.dtype), outputs)

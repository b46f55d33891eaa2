"""Work on one row as TensorFlow functions. Tracing is most of the start-up time, so it happens once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import tensorflow as tf

from feedline.graph_mode import eagerly
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.table import Table
from feedline.run.vectorize.split import Split
from feedline.sources.index import UNREAD
from feedline.tensors import called, traced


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
        self.concrete = traced(row, *self._specs)
        self.vectorized: Literal["all", "static", None] = None
        """Which ops `for_row` leaves to `for_batch`: all that it can, only those on static shapes, or none."""

    def for_row(self, key: RowKey, table: Table, made: Any = ()) -> Any:
        whole = {name: key[name] if name in key else tf.constant(UNREAD) for name in self._specs[0]}
        return called(self._parts[0], whole, table.tensors, made)

    def for_batch(self, rows: Any, table: Table, made: Any = ()) -> Any:
        """The work's outputs for all rows, from the stacked results of `for_row`."""
        return called(self._parts[1], rows, table.tensors, made) if self._parts[1] else rows

    @property
    def batch_specs(self) -> Any:
        """Of the results of `for_batch`. See `Split.batch` for those whose first dimension differs."""

        def stacked(each: tf.Tensor) -> Any:
            if each.shape.is_fully_defined():
                return tf.TensorSpec([None, *each.shape], each.dtype)
            return tf.TensorSpec(each.shape, each.dtype), tf.TensorSpec([None], tf.int32)

        return tf.nest.map_structure(stacked, self.concrete.structured_outputs)

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any]:
        """The functions for a row and for a batch. A pipeline that never gives a batch need not make them."""
        if self.vectorized is None:
            return self.concrete, None
        keys, count = len(self._specs[0]), len(tf.nest.flatten(self._specs))
        split = Split(self.concrete, range(keys, count), ragged=self.vectorized == "all")

        def batch(passed: tuple[tf.Tensor, ...], *shared: Any) -> Any:
            outputs = split.batch(passed, [None] * keys + tf.nest.flatten(shared))
            return tf.nest.pack_sequence_as(self.concrete.structured_outputs, outputs)

        row = eagerly(lambda: traced(lambda *inputs: split.row(tf.nest.flatten(inputs)), *self._specs))
        passed = tuple(tf.TensorSpec([None, *each.shape], each.dtype) for each in row.outputs)
        return row, eagerly(lambda: traced(batch, passed, *self._specs[1:]))

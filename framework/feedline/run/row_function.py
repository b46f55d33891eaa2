"""Work on one row as a TensorFlow function. Tracing is most of the start-up time, so it happens once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.table import Table
from feedline.sources.index import UNREAD


class RowFunction:
    """The table is an argument and not a constant, so the function can be called in any graph, an Estimator's too."""

    def __init__(
        self, spec: Mapping[str, tf.TensorSpec], dataset: DatasetPlan, work: Callable[[RowKey, Table], Any]
    ) -> None:
        def row(key: RowKey, table: tuple[tf.Tensor, ...]) -> Any:
            return work(key, Table(dataset.rows, table))

        self._spec = spec
        self.concrete = tf.function(row, autograph=False).get_concrete_function(spec, Table.SPEC)

    def __call__(self, key: RowKey, table: Table) -> Any:
        whole = {name: key[name] if name in key else tf.constant(UNREAD) for name in self._spec}
        return self.concrete(whole, table.tensors)

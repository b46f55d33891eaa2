"""A recipe as a TensorFlow function. Tracing is most of the start-up time, so it happens once for each lane."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.engine.recipe import Recipe
from feedline.engine.rows import Table, Ticket, ticket_spec
from feedline.pixels.deferred import Deferred
from feedline.tensors import specs_of

Outputs = dict[str, Any]


class RowGraph:
    """The table is an argument and not a constant, so the function can be called in any graph, an Estimator's too.

    With `defer`, the features are drafts that `deferred` completes.
    """

    def __init__(self, recipe: Recipe, defer: bool) -> None:
        self._recipe, self._defer = recipe, defer
        self.deferred = Deferred()
        function = tf.function(self._row, autograph=False)
        self._function = function.get_concrete_function(ticket_spec(recipe.streams), Table.SPEC)

    def __call__(self, ticket: Ticket, table: Table) -> Outputs:
        """`features`, `labels`, and `counts` in the order of `count_names`."""
        return self._function(ticket, table.tensors)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowGraph, (self._recipe, self._defer)

    def _row(self, ticket: Ticket, table: tuple[tf.Tensor, tf.Tensor]) -> Outputs:
        example, row = self._recipe.outputs(Table(self._recipe.rows, table), ticket)
        self.fields = {name: found.describe() for name, found in example.fields.items()}
        self.count_names = sorted(example.counts)
        self.spec: Outputs = specs_of(row)
        if self._defer:
            row["features"] = self.deferred.draft(row["features"])
        return {**row, "counts": tf.convert_to_tensor([example.counts[name] for name in self.count_names], tf.int32)}

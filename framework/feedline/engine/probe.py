"""Single rows, made eagerly with the same values as in the dataset: for previews and for explaining faults."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.finish import Batch, finish
from feedline.engine.order import Order
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Table, Ticket, ticket
from feedline.errors import RecordError
from feedline.plugin.kinds import Tensors

log = logging.getLogger("feedline")
_FIRST_ROWS = 8


class Probe:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._table = functools.cache(Table)
        finishers = (functools.partial(finish, lane.recipe) for lane in order.lanes)
        self._finishers = [tf.function(each, autograph=False) for each in finishers]

    @tf.autograph.experimental.do_not_convert
    def tickets(self, step: int = 0) -> Iterator[Ticket]:
        """The tickets of the real rows, from a step on."""
        tickets: Any = self._order.steps(0, step).unbatch()
        return (each for each in tickets if each["row"] >= 0)

    def recipe(self, order: Ticket) -> tuple[Recipe, Table]:
        recipe = self._order.lanes[int(order["lane"])].recipe
        return recipe, self._table(recipe.rows)

    def finisher(self, order: Ticket) -> Callable[[Tensors, Tensors], Batch]:
        """`finish` for batches of this ticket's lane."""
        return self._finishers[int(order["lane"])]

    def check_layout(self) -> None:
        """Refuse a file if the format can read none of its first records. Single bad ones surface later.

        Of the files whose first records have the same keys, one is tried.
        """
        for recipe in {lane.recipe.dataset: lane.recipe for lane in self._order.lanes}.values():
            bare, index = replace(recipe, steps={}, padding=None, targets={}), recipe.rows.index
            bounds = np.searchsorted(recipe.rows.records, index.starts).tolist()
            files = [(layout, range(*bounds[n : n + 2])) for n, layout in enumerate(index.layouts)]
            for rows in {layout: rows for layout, rows in reversed(files) if rows}.values():
                if fault := common_fault(bare, self._table(recipe.rows), rows[:_FIRST_ROWS]):
                    if recipe.settings.on_bad_record == "error" or len(recipe.rows) == len(rows[:_FIRST_ROWS]):
                        raise fault
                    log.warning(f"None of the first records of this file can be read: {fault}")


def common_fault(recipe: Recipe, table: Table, rows: range) -> RecordError | None:
    """The first row's fault, if all of the rows have one."""
    faults = []
    for row in rows:
        try:
            recipe.example(table, ticket(row))
            return None
        except RecordError as fault:
            faults.append(fault)
    return faults[0]

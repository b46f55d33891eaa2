"""Single rows, made eagerly with the same values as in the dataset: for previews and for explaining faults."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.run.finish import Batch, finish
from feedline.engine.run.row.program import RowProgram
from feedline.errors import RecordError
from feedline.plugin.kinds import Tensors

log = logging.getLogger("feedline")
_FIRST_ROWS = 8


class EagerRunner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        finishers = (functools.partial(finish, group.dataset) for group in plan.groups)
        self._finishers = [tf.function(each, autograph=False) for each in finishers]

    @tf.autograph.experimental.do_not_convert
    def keys(self, step: int = 0) -> Iterator[RowKey]:
        """The keys of the real rows, from a step on."""
        keys: Any = Order(self._plan).steps(0, step).unbatch()
        return (each for each in keys if each["row"] >= 0)

    def program(self, key: RowKey) -> RowProgram:
        return RowProgram(self._plan.groups[int(key["group"])].dataset)

    def finisher(self, key: RowKey) -> Callable[[Tensors, Tensors], Batch]:
        """`finish` for batches of this key's group."""
        return self._finishers[int(key["group"])]


def check_layout(dataset: DatasetPlan) -> None:
    """Refuse a file if the format can read none of its first records. Single bad ones surface later.

    Of the files whose first records have the same keys, one is tried.
    """
    bounds = dataset.rows.bounds_of_files().tolist()
    files = [(file.keys, range(*bounds[n : n + 2])[:_FIRST_ROWS]) for n, file in enumerate(dataset.index.files)]
    for rows in {keys: rows for keys, rows in reversed(files) if rows}.values():
        if fault := common_fault(dataset.format_only(), rows):
            if experiment := dataset.index.experiment:
                fault.problem += f" This data suits `experiment={experiment}`."
            if dataset.settings.on_bad_record == "error" or len(dataset.rows) == len(rows):
                raise fault
            log.warning(f"None of the first records of this file can be read: {fault}")


def common_fault(dataset: DatasetPlan, rows: range) -> RecordError | None:
    """The first row's fault, if all of the rows have one."""
    faults = []
    for row in rows:
        try:
            RowProgram(dataset).example(row_key(row))
            return None
        except RecordError as fault:
            faults.append(fault)
    return faults[0]

"""A record's own labels, which no step has moved and no padding has clipped."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.survey import Survey
from feedline.engine.plan.table import Table
from feedline.engine.run import passes
from feedline.engine.run.row.graph import RowGraph
from feedline.engine.run.row.program import RowProgram
from feedline.example.kind_faults import naming_bugs
from feedline.plugin.calls import calling
from feedline.plugin.kinds import Tensors


class RecordLabels:
    """`extra` names labels that the format may read only on request."""

    def __init__(self, dataset: DatasetPlan, extra: Collection[str] = ()) -> None:
        with calling(dataset.format_key, dataset.format):
            format = dataset.format.with_labels(extra)
        steps = {key: step for key, step in dataset.steps.items() if step.relabels}
        self._dataset = replace(dataset.format_only(), format=format, steps=steps)
        self.survey = Survey(self._dataset, passes)
        self._graph, self._table = RowGraph(self._dataset, _labels, defer=False), Table.of(dataset.rows)
        self._last: tuple[object, dict[str, Any]] = None, {}

    def __call__(self, row: int) -> dict[str, np.ndarray]:
        """The labels of a row's record, with `record`, `part` and, if it has a picture, `source_size`."""
        dataset, key = self._dataset, row_key(row)
        record = int(dataset.rows.records[row])
        part = int(dataset.rows.parts["format"][row]) if "format" in dataset.rows.parts else 0
        if self._last[0] != (record, part):
            if self._graph.reads_batches:
                key["serialized"] = self._graph.read(key["row"], self._table)
            try:
                labels = {name: value.numpy() for name, value in self._graph.function.for_row(key, self._table).items()}
            except tf.errors.OpError:
                raise RowProgram(dataset).diagnose(key, _labels) from None
            self._last = (record, part), {**labels, "record": record + dataset.first_record, "part": part}
        return dict(self._last[1])


def _labels(program: RowProgram, key: RowKey) -> Tensors:
    example = program.example(key, random=False)
    labels = {"source_size": tf.stack(example.size)} if example.view in example.views else {}
    for name, found in example.fields.items():
        if found.role == "label":
            with naming_bugs(name, found):
                labels |= example.field(name).outputs(name)
    return labels

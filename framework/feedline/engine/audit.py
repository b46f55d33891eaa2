"""One pass over all records, to find the bad ones and to count what the others hold."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from feedline.engine.one_pass import one_pass
from feedline.engine.order import Lane, Order
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Table, Ticket, ticket, ticket_spec
from feedline.errors import RecordError
from feedline.example.example import Example
from feedline.example.field import Classes
from feedline.tensors import specs_of, zeros_of
from feedline.terminal import progress

_ROWS_AT_ONCE = 16


@dataclass
class Audit:
    records: int = 0
    rows: int = 0
    """The rows that could be made."""
    faults: list[RecordError] = field(default_factory=list)
    """One for each bad record."""
    counts: Counter[str] = field(default_factory=Counter)
    """The sums of what batches carry as `count_*`."""
    classes: dict[str, Counter[int]] = field(default_factory=dict)
    """How often each id occurs before padding, by field."""
    class_names: dict[str, dict[int, str]] = field(default_factory=dict)
    longest: dict[str, int] = field(default_factory=dict)
    """The greatest length of each padded axis before padding."""
    examples_per_row: int = 1
    """How many examples' instances a training row may hold."""


def audit(order: Order, explained: int) -> Audit:
    """Make every row in the graph. The first `explained` bad records are then made again eagerly, to learn why."""
    result = Audit(sum({lane.recipe.dataset: len(lane.recipe.rows.index) for lane in order.lanes}.values()))
    failed: dict[int, tuple[Recipe, Table, int]] = {}
    with progress("Checking", sum(len(lane.rows) for lane in order.lanes)) as bar:
        for lane in order.lanes:
            recipe, table = lane.recipe, Table(lane.recipe.rows)
            result.examples_per_row = math.prod(step.examples_per_row() for step in recipe.steps.values())
            for batch in _read(lane, table, result):
                _add(result, batch)
                for row in batch["failed"][batch["failed"] >= 0].tolist():
                    failed.setdefault(recipe.first_record + int(recipe.rows.records[row]), (recipe, table, row))
                bar.advance(_ROWS_AT_ONCE)
    with progress("Explaining", len(failed)) as bar:
        for _, (recipe, table, row) in sorted(failed.items()):
            if len(result.faults) < explained:
                result.faults.append(recipe.diagnose(table, ticket(row)))
            else:
                result.faults.append(recipe.rows.index.fault(recipe.rows.records[row], "see `check.explained`."))
            bar.advance()
    return result


def _read(lane: Lane, table: Table, result: Audit) -> Iterator[dict[str, Any]]:
    recipe = lane.recipe

    @tf.function(autograph=False)
    def make(order: Ticket) -> dict[str, Any]:
        stages: list[Example] = []
        example, row = recipe.outputs(table, order, watch=lambda key, each, rng: stages.append(each))
        whole, classes = stages[-1], stages[-1].find(Classes)
        for name, found in classes.items():
            result.class_names.setdefault(name, {}).update(found.names)
        return {
            "failed": tf.constant(-1, tf.int64),
            "made": tf.constant(1),
            "row": row,  # so that its pixels are decoded
            "counts": {name: tf.convert_to_tensor(count) for name, count in example.counts.items()},
            "lengths": {axis: tf.convert_to_tensor(whole.length(axis)) for axis in example.sizes if axis in whole.axes},
            # As text, since the lists differ in length.
            "classes": {name: tf.strings.reduce_join(tf.as_string(whole[name]), separator=" ") for name in classes},
        }

    spec = specs_of(make.get_concrete_function(ticket_spec(recipe.streams)).structured_outputs)

    def blank(order: Ticket) -> dict[str, Any]:
        return {**zeros_of(spec), "failed": order["row"]}

    return one_pass(recipe, lane.rows, _ROWS_AT_ONCE, make, blank)


def _add(result: Audit, batch: dict[str, Any]) -> None:
    result.rows += int(batch["made"].sum())
    for name, counts in batch["counts"].items():
        result.counts[name] += int(counts.sum())
    for axis, lengths in batch["lengths"].items():
        result.longest[axis] = max(result.longest.get(axis, 0), int(lengths.max()))
    for name, texts in batch["classes"].items():
        result.classes.setdefault(name, Counter()).update(map(int, b" ".join(texts).split()))

"""From tickets to unfinished batches, under the config's policy for bad records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.engine.guard import attempt, fail_with, guarded_batches, thread_count
from feedline.engine.order import Order
from feedline.engine.row_graph import Outputs, RowGraph
from feedline.engine.rows import Table, Ticket
from feedline.engine.rows import ticket as make_ticket
from feedline.rng import Rng
from feedline.tensors import zeros_of

Dataset: TypeAlias = tf.data.Dataset
_SUBSTITUTES = 64


class Batcher:
    """Makes rows of `features`, `labels`, `counts`, and `bad`: the record that a row replaces, or -1."""

    def __init__(self, order: Order, graphs: Sequence[RowGraph]) -> None:
        self._settings, self._lanes, self._graphs = order.settings, order.lanes, graphs
        self._counts = count_names(graphs)
        tables = functools.cache(Table)
        self._tables = [tables(lane.recipe.rows) for lane in order.lanes]
        self._lane_rows = [tf.constant(lane.rows, tf.int64) for lane in order.lanes]

    def batches(self, steps: Dataset) -> Dataset:
        settings = self._settings
        on_failure = self._fail if settings.on_bad_record == "error" else self._replace
        return guarded_batches(
            steps, settings.batch_size, self._make, self._filler, on_failure, thread_count(settings), self._complete
        )

    def _by_lane(self, function: Callable[[int, Ticket], Any], ticket: Ticket) -> Any:
        branches = [functools.partial(function, lane, ticket) for lane in range(len(self._lanes))]
        return branches[0]() if len(branches) == 1 else tf.switch_case(tf.cast(ticket["lane"], tf.int32), branches)

    def _make(self, ticket: Ticket) -> Outputs:
        return self._by_lane(self._row, ticket)

    def _row(self, lane: int, ticket: Ticket) -> Outputs:
        row, own = self._graphs[lane](ticket, self._tables[lane]), self._graphs[lane].count_names
        if own != self._counts:
            counts = dict(zip(own, tf.unstack(row["counts"]), strict=True))
            row["counts"] = tf.convert_to_tensor([counts.get(name, 0) for name in self._counts], tf.int32)
        return {**row, "bad": tf.constant(-1, tf.int64)}

    def _complete(self, batch: Outputs, threads: int) -> Outputs:
        return {**batch, "features": self._graphs[0].deferred.complete(batch["features"], threads)}

    def _filler(self, ticket: Ticket) -> Outputs:
        def zeros(lane: int, _: Ticket) -> Outputs:
            row = zeros_of(self._graphs[lane].spec)
            none = row["features"]["record"] = tf.constant(-1, tf.int64)
            return {**row, "counts": tf.zeros(len(self._counts), tf.int32), "bad": none}

        return self._by_lane(zeros, ticket)

    def _replace(self, failed: Ticket, tickets: Ticket) -> Dataset:
        """A filler in evaluation. In training, a row that depends only on the one that failed."""

        def record(lane: int, ticket: Ticket) -> tf.Tensor:
            return self._tables[lane].entry(ticket["row"]).record + self._lanes[lane].recipe.first_record

        def candidates(lane: int, ticket: Ticket) -> tf.Tensor:
            rows = self._lanes[lane].rows
            rng = Rng(self._settings.seed, tf.stack([ticket["visit"], ticket["row"]]), ("substitute",))
            few = len(rows) <= _SUBSTITUTES
            places = rng.permutation(len(rows)) if few else rng.integer(0, len(rows), [_SUBSTITUTES])
            return tf.gather(self._lane_rows[lane], places)

        rows = Dataset.from_tensors(failed).map(self._filler)
        if self._settings.training:
            if "payload" in failed:  # a stream has only the rest of the batch at hand
                others = Dataset.from_tensor_slices(tickets)
            else:
                others = Dataset.from_tensor_slices(self._by_lane(candidates, failed)).map(
                    lambda r: {**failed, "row": r}
                )
            # A visit that no epoch has gives the substitute draws of its own.
            others = others.map(lambda other: {**other, "visit": -1 - failed["visit"]})
            rows = attempt(others, self._make, self._complete).concatenate(rows)
        bad = self._by_lane(record, failed)
        return rows.map(lambda row: {**row, "bad": bad})

    def _fail(self, failed: Ticket, _: Ticket) -> Dataset:
        def fail(ticket: Ticket) -> Outputs:
            message = self._by_lane(self._message, ticket)
            fail_with(message)
            return self._filler(ticket)

        return Dataset.from_tensors(failed).map(fail)

    def _message(self, lane: int, ticket: Ticket) -> tf.Tensor:
        recipe = self._lanes[lane].recipe
        remedy = "`feedline check` lists every bad record, and `on_bad_record=skip` goes on without them."
        if self._settings.renderer == "graph":  # which promises a graph without Python
            entry = self._tables[lane].entry(ticket["row"])
            return tf.strings.join([entry.path, ", record ", tf.as_string(entry.number), f" cannot be used. {remedy}"])

        def explain(row: np.ndarray, epoch: np.ndarray, visit: np.ndarray) -> bytes:
            fault = recipe.diagnose(Table(recipe.rows), make_ticket(row, epoch=epoch, visit=visit))
            return f"{fault} {remedy}".encode(errors="replace")

        message = tf.numpy_function(
            explain, [ticket["row"], ticket["epoch"], ticket["visit"]], tf.string, stateful=False
        )
        return tf.ensure_shape(message, [])


def count_names(graphs: Sequence[RowGraph]) -> list[str]:
    return sorted({name for graph in graphs for name in graph.count_names})

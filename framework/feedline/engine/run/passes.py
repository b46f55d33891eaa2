"""Some work on each row in turn, where a row that fails gives zeros. This module is the plan's `Runner`."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from feedline.base.cache import Arrays
from feedline.base.tensors import OWN_PYTHON, zeros_of
from feedline.base.terminal import progress
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.stream import Stream
from feedline.engine.plan.table import Table
from feedline.engine.run.batch.guard import Guard, Outputs, dataset_options
from feedline.engine.run.row.graph import RowGraph, worth_vectorizing
from feedline.engine.run.row.program import RowProgram
from feedline.errors import RecordError

Dataset: TypeAlias = tf.data.Dataset
Result = TypeVar("Result")
_LABELS_AT_ONCE = 256


class Pass(Guard):
    """Batches of the work's outputs, with each `row` (-1 for a filler) and whether it could be `made`."""

    def __init__(self, graph: RowGraph, table: Table | None = None) -> None:
        self._graph, self._table = graph, table or Table.of(graph.dataset.rows)
        self.reads_batches, self.short_axes = graph.reads_batches, graph.function.short_axes
        self.stages = len(graph.functions) - 1
        self.allows_python = graph.dataset.allows_python

    def twin(self) -> Pass:
        return Pass(self._graph)

    @tf.autograph.experimental.do_not_convert
    def over(self, steps: Dataset, size: int, most: int | None = None) -> Dataset:
        return self.batches(steps, size, self._graph.dataset.settings.thread_count, most).with_options(
            dataset_options()
        )

    @tf.autograph.experimental.do_not_convert
    def each(self, rows: range | np.ndarray, size: int) -> Iterator[Outputs]:
        """NumPy batches for these rows. A stream gives all its rows."""
        dataset = self._graph.dataset
        total = -(-len(dataset.rows if dataset.index.streams else rows) // size) * size

        def keys(first: tf.Tensor) -> RowKey:
            places = first + np.arange(size)
            numbers = (
                places
                if isinstance(rows, range)
                else tf.gather(rows.astype(np.int64), tf.minimum(places, len(rows) - 1))
            )
            return row_key(tf.where(places < len(rows), numbers, -1))

        if dataset.index.streams:
            return self.over(
                Stream(dataset.rows).one_pass(total).batch(size, drop_remainder=True), size
            ).as_numpy_iterator()
        return self.over(Dataset.range(0, total, size).map(keys), size).as_numpy_iterator()

    def read_batch(self, keys: RowKey) -> RowKey:
        return {**keys, "serialized": self._graph.read(keys["row"], self._table)}

    def for_row(self, stage: int, key: RowKey, made: Any) -> Any:
        return self._graph.functions[stage].for_row(key, self._table, made)

    def for_batch(self, stage: int, rows: Any, made: Any) -> Outputs:
        return self._graph.functions[stage].for_batch(rows, self._table, made)

    def complete(self, batch: Outputs, keys: RowKey, threads: int, most: int | None) -> Outputs:
        return {**self._graph.complete(batch, threads, most), "row": keys["row"], "made": keys["row"] >= 0}

    def filler(self, key: RowKey) -> Outputs:
        return {**zeros_of(self._graph.spec), "row": key["row"], "made": False}

    def on_failure(self, failed: RowKey, keys: RowKey) -> Dataset:
        return Dataset.from_tensors(self.filler(failed))


class LabelPass:
    def __init__(self, dataset: DatasetPlan, work: Callable[[RowProgram, RowKey], object], summed: bool) -> None:
        self._dataset, self._work, self._summed = dataset, work, summed
        self._graph = RowGraph(dataset, lambda program, key: {"value": tf.convert_to_tensor(work(program, key))})
        graph = self._graph.function.concrete.graph.as_graph_def()
        bodies = [graph.node, *(body.node_def for body in graph.library.function)]
        captured = self._graph.function.concrete.captured_inputs
        values = [each for each in captured if each.dtype not in (tf.resource, tf.variant)]
        self.digest = _digest(graph, values) + " summed" * summed
        # What a lookup table or a variable holds is as hidden from the digest as what Python does.
        self.calls_python = len(values) < len(captured) or any(
            "PyFunc" in node.op and OWN_PYTHON not in node.name for body in bodies for node in body
        )
        self.reads_files = any(node.op == "ReadFile" for body in bodies for node in body)

    def run(self, earlier: Arrays | None = None) -> Arrays:
        count, spec = len(self._dataset.rows), self._graph.spec["value"]
        values, made = (
            np.zeros((1 if self._summed else count, *spec.shape), spec.dtype.as_numpy_dtype),
            np.zeros(count, bool),
        )
        wanted: range | np.ndarray = range(count)
        if earlier is not None:
            values[:], made[:], wanted = earlier["values"], earlier["made"], np.flatnonzero(~earlier["made"])
        with progress("Reading labels", len(wanted)) as bar:
            for batch in Pass(self._graph).each(wanted, min(_LABELS_AT_ONCE, len(wanted))):
                new = batch["made"] & ~made[batch["row"]]  # a stream gives all its rows again
                rows = batch["row"][new]
                made[rows] = True
                if self._summed:
                    values += batch["value"][new].sum(0, values.dtype)
                else:
                    values[rows] = batch["value"][new]
                bar.advance(_LABELS_AT_ONCE)
        return {"values": values, "made": made}

    def diagnose(self, row: int) -> RecordError:
        return RowProgram(self._dataset).diagnose(row_key(row), self._work)


def program(dataset: DatasetPlan) -> RowProgram:
    return RowProgram(dataset)


def label_pass(dataset: DatasetPlan, work: Callable[[RowProgram, RowKey], object], summed: bool = False) -> LabelPass:
    return LabelPass(dataset, work, summed)


def trace(dataset: DatasetPlan, work: Callable[[RowProgram, RowKey], Result]) -> Result:
    """What the work returns on a symbolic key. Only the static parts of that are of any use."""
    results: list[Result] = []

    def note(program: RowProgram, key: RowKey) -> Outputs:
        results.append(work(program, key))
        return {}

    # As the batches will most likely want them, so that the stages before a mix are traced once for both.
    RowGraph(dataset, note, siblings=dataset.wants_siblings, vectorize=worth_vectorizing(dataset))
    return results[0]


def _digest(graph: Any, captured: list[tf.Tensor]) -> str:
    """Changes with the ops, wiring and constants of a traced function, but not with its generated names."""
    functions = {each.signature.name: each for each in graph.library.function}

    def body(nodes: Any, arguments: Sequence[str] = (), results: Sequence[str] = ()) -> str:
        numbers = {name: number for number, name in enumerate([*arguments, *(node.name for node in nodes)])}

        def wires(names: Sequence[str]) -> object:
            data = (name.partition(":") for name in names if name[0] != "^")
            waits_for = sorted(numbers[name[1:]] for name in names if name[0] == "^")  # these come in any order
            return [(numbers[name], output) for name, _, output in data], waits_for

        summary = [(node.op, wires(node.input), attributes(node.attr)) for node in nodes]
        return hashlib.sha256(repr((len(arguments), summary, wires(results))).encode()).hexdigest()

    def attributes(values: Mapping[str, Any]) -> object:
        return [(name, attribute(values[name])) for name in sorted(values) if name[0] != "_" and name != "token"]

    def attribute(value: Any) -> object:
        called = [function(each.name) for each in (value.func, *value.list.func) if each.name]
        return called or hashlib.sha256(value.SerializeToString(deterministic=True)).digest()

    @functools.cache
    def function(name: str) -> str:
        found = functions[name]
        results = [found.ret[each.name] for each in found.signature.output_arg]
        return body(found.node_def, [each.name for each in found.signature.input_arg], results)

    values = (tf.io.serialize_tensor(each).numpy() for each in captured)
    return hashlib.sha256(b"".join([body(graph.node).encode(), *values])).hexdigest()

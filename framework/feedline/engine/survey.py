"""What a plugin may learn about the data while the pipeline is built."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.data import framing
from feedline.data.cache import Arrays, cached_arrays
from feedline.data.record import Record
from feedline.engine.graph_mode import eagerly
from feedline.engine.one_pass import one_pass
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Table, Ticket, ticket, ticket_spec
from feedline.errors import ConfigError, RecordError, unknown
from feedline.example.example import Example
from feedline.example.field import Classes, Field
from feedline.terminal import progress

Kind = TypeVar("Kind", bound=Field)
Result = TypeVar("Result")
_ROWS_AT_ONCE = 256


def trace(function: Callable[[Ticket], Result]) -> Result:
    """What the function returns on a symbolic ticket. Only the static parts of that are of any use."""
    results = []
    tf.function(lambda order: results.append(function(order)), autograph=False).get_concrete_function(ticket_spec())
    return results[0]


class Survey:
    """The data as it arrives at one plugin: after the format and the plugins before that one."""

    def __init__(self, recipe: Recipe, same_steps: Survey | None = None) -> None:
        """`same_steps` differs only in padding and targets, so its traces of the steps are used again."""
        self._recipe = recipe
        self._traces: dict[object, tuple[Ticket, Example]] = same_steps._traces if same_steps else {}

    @property
    def settings(self) -> Settings:
        return self._recipe.settings

    @property
    def files(self) -> list[str]:
        return self._recipe.rows.index.files

    @property
    def examples_per_row(self) -> int:
        """How many examples' instances one training row may hold, as under mosaic."""
        steps = self._recipe.steps.values() if self.settings.training else ()
        return math.prod(step.examples_per_row() for step in steps)

    @functools.cached_property
    def _outline(self) -> tuple[dict[str, Field], dict[str, int], tuple[int | None, ...]]:
        def outline() -> Any:
            recipe = self._recipe
            if recipe.image_size not in self._traces:
                traced = trace(lambda order: (order, recipe.augmented(Table(recipe.rows), order)))
                self._traces[recipe.image_size] = traced
            order, example = self._traces[recipe.image_size]
            with order["row"].graph.as_default():
                example = recipe.completed(example, order)
                size = example.size if example.view in example.views else (None, None)
                fields = {name: found.describe() for name, found in example.fields.items()}
            return fields, dict(example.sizes), tuple(side if isinstance(side, int) else None for side in size)

        return eagerly(outline)

    @property
    def fields(self) -> dict[str, Field]:
        """The fields with their kinds, axes and other static facts. Each value is a TensorSpec."""
        return self._outline[0]

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each axis that padding has fitted."""
        return self._outline[1]

    @property
    def canvas(self) -> tuple[int, int]:
        """The static (height, width) of the picture."""
        height, width = self._outline[2]
        if height is None or width is None:
            raise ConfigError("needs a picture of one fixed size. End `augment` with a step such as `resize`.")
        return height, width

    def field(self, name: str, kind: type[Kind] = Field) -> Kind:  # type: ignore[assignment]
        found = {key: each for key, each in self.fields.items() if isinstance(each, kind)}
        if name not in found:
            raise ConfigError(unknown("field" if kind is Field else f"{kind.__name__} field", name, found))
        return found[name]

    def class_count(self, name: str = "classes") -> int:
        """How many classes there are: as the format states it, or else up to the highest id in the data."""
        classes = self.field(name, Classes)
        if classes.count is not None:
            return classes.count
        # Both sides of a split count, so that training and validation agree.
        recipe = replace(self._recipe, rows=self._recipe.rows.unsplit or self._recipe.rows, padding=None, targets={})
        highest = eagerly(lambda: Survey(recipe).measure(lambda example: tf.reduce_max(example[name])))
        return max(int(highest.max()) - classes.first + 1, 1)

    def records(self, count: int = 1) -> list[bytes]:
        """The first serialised records that can be read."""

        def readable() -> Iterator[bytes]:
            for record in range(min(len(index), count + self.settings.limits.bad_records)):
                with suppress(RecordError):
                    yield index.read(record)

        index = self._recipe.rows.index
        return list(itertools.islice(readable(), count)) or [index.read(0)]

    def measure(self, function: Callable[[Example], Any], fill: float = 0) -> np.ndarray:
        """[rows, ...]: a numeric tensor of static shape for each row, with random steps off.

        Only what the function reads is computed, and results are cached on disk. A skipped record gets `fill`.
        """
        recipe = self._recipe
        return self._measure(lambda table, order: function(recipe.example(table, order, random=False)), fill)

    def measure_records(self, function: Callable[[Record], Any], fill: float = 0) -> np.ndarray:
        """Like `measure`, but the function gets the unparsed record. This is the one for formats."""
        return self._measure(lambda table, order: function(self._recipe.record(table, order)), fill)

    @tf.autograph.experimental.do_not_convert
    def _measure(self, function: Callable[[Table, Ticket], Any], fill: float) -> np.ndarray:
        recipe, rows = self._recipe, self._recipe.rows
        table = Table(rows)
        compute = tf.function(lambda order: tf.convert_to_tensor(function(table, order)), autograph=False)
        traced = compute.get_concrete_function(ticket_spec())
        (output,) = traced.outputs

        def blank(_: Ticket) -> tuple[tf.Tensor, bool]:
            return tf.cast(tf.fill(output.shape, fill), output.dtype), False

        def run() -> Arrays:
            parts = []
            with progress("Reading labels", len(rows)) as bar:
                for part in one_pass(recipe, np.arange(len(rows)), _ROWS_AT_ONCE, lambda t: (compute(t), True), blank):
                    parts.append(part)
                    bar.advance(_ROWS_AT_ONCE)
            values, read = (np.concatenate(column)[: len(rows)] for column in zip(*parts, strict=True))
            return {"values": values, "read": read}

        layout = hashlib.sha256(np.stack([rows.records, *rows.parts.values()]).tobytes()).hexdigest()
        key = ([framing.identity(path) for path in self.files], layout, _digest(traced), fill, recipe.streams)
        measured = cached_arrays(key, run)
        bad = np.flatnonzero(~measured["read"])
        if len(bad) and (self.settings.on_bad_record == "error" or len(bad) == len(rows)):
            raise recipe.diagnose(table, ticket(bad[0]), lambda order: function(table, order))
        return measured["values"]


def _digest(function: Any) -> str:
    """Changes with the ops, wiring and constants of a traced function, but not with its generated names."""
    graph = function.graph.as_graph_def()
    digest = hashlib.sha256()
    bodies = [graph.node, *(body.node_def for body in graph.library.function)]
    summaries = (
        b"".join(
            f"{node.op}{list(node.input) if node.op != 'NoOp' else ''}".encode()
            + b"".join(
                value.SerializeToString(deterministic=True)
                for name, value in sorted(node.attr.items())
                if not (name.startswith("_") or name == "token" or value.func.name or value.list.func)
            )
            for node in body
        )
        for body in bodies
    )
    for summary in sorted(summaries):
        digest.update(summary)
    return digest.hexdigest()

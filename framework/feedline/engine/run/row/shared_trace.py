"""Two ways to trace the format and some steps only once.

A row and its partners all call one `SharedTrace`; else each mix in a chain would double the tracing. The calls differ
only in their generators, so each draw's seed is an argument. A `Replay` copies the ops, so that they can be vectorized.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.rng import Rng, Turn
from feedline.base.tensors import specs_of
from feedline.base.tracing import Excerpt, called, traced
from feedline.engine.run.row.packing import Opaque, Packing
from feedline.example.example import Example


@dataclass(frozen=True)
class Made:
    """An example, and what its program has noted on the way."""

    example: Example
    partner_draws: list[Rng]
    checks_after_format: bool
    short_axes: bool


class Replay:
    """The ops that the current graph has made an example with, for other graphs to copy.

    So the steps are traced once for the plugins that ask what arrives at them, and for the batches.
    """

    def __init__(self, made: Made, inputs: Any) -> None:
        self._made, self._packing, self._inputs = made, Packing(made.example), tf.nest.flatten(inputs)
        self._ops = tf.compat.v1.get_default_graph().get_operations()

    def __call__(self, inputs: Any) -> Made:
        given = {old.op: new for old, new in zip(self._inputs, tf.nest.flatten(inputs), strict=True)}
        graph = self._ops[0].graph
        tensors = Excerpt(graph, graph.as_graph_def(add_shapes=True), self._ops).copied(given, self._packing.tensors)
        return replace(self._made, example=self._packing.unpacked(tensors))


class SharedTrace:
    """`make` takes a generator and a nest of tensors like `inputs`."""

    def __init__(self, make: Callable[[Rng, Any], Made], inputs: Any) -> None:
        self._turns: list[Turn] = []

        def function(seeds: tf.Tensor, inputs: Any) -> list[tf.Tensor]:
            self._made = make(_Lent(seeds, self._turns), inputs)
            self._packing = Packing(self._made.example)
            return self._packing.tensors

        self._function = traced(function, tf.TensorSpec([None, 2], tf.int64), specs_of(inputs))

    @staticmethod
    def of(make: Callable[[Rng, Any], Made], inputs: Any) -> SharedTrace | None:
        """None if the example cannot be packed."""
        with contextlib.suppress(Opaque):
            return SharedTrace(make, inputs)
        return None

    def __call__(self, rng: Rng, inputs: Any) -> Made:
        turns = [((*rng._path, *path), turn) for path, turn in self._turns]
        results = called(self._function, rng._seeds(turns) if turns else tf.zeros([0, 2], tf.int64), inputs)
        draws = [rng._at((*rng._path, *draw._path), draw._turn, None) for draw in self._made.partner_draws]
        return replace(self._made, example=self._packing.unpacked(results), partner_draws=draws)


class _Lent(Rng):
    """Notes each draw in `turns`, and takes its seed from that row of a table."""

    def __init__(self, seeds: tf.Tensor, turns: list[Turn]) -> None:
        super().__init__()
        self._table, self._turns = seeds, turns

    def _seeds(self, turns: Sequence[Turn], shape: Sequence[int] = (-1,)) -> tf.Tensor:
        self._turns += turns
        return tf.gather(self._table, np.arange(len(self._turns))[-len(turns) :].reshape(shape))

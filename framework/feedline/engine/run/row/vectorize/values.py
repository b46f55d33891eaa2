"""A row's tensor, for all rows of a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.engine.run.row.vectorize.ops import cast, gather, op, ranges, require, reshape

Result = TypeVar("Result")


class Form(Enum):
    SHARED = "the same for all rows"
    STACKED = "of a static shape, with the rows along a new first axis"
    RAGGED = "with a first dimension that differs, along which the rows follow each other"
    LOOSE = "of any other shape, which only a single row can have"


def form_of(shape: tf.TensorShape) -> Form:
    """Of a tensor that differs from row to row."""
    if shape.is_fully_defined():
        return Form.STACKED
    return Form.RAGGED if shape.rank and shape[1:].is_fully_defined() else Form.LOOSE


class Lengths:
    """How many entries each row of a batch has of a ragged tensor: int32 [rows]."""

    def __init__(self, counts: tf.Tensor, batch: Batch) -> None:
        self.counts, self._batch = counts, batch
        self._scale, self._related = Fraction(1), {Fraction(1): self}

    @functools.cached_property
    def starts(self) -> tf.Tensor:
        return op("Cumsum", self.counts, 0, exclusive=True)

    @functools.cached_property
    def rows(self) -> tf.Tensor:
        """The row of each entry, as int64."""
        return op("RightShift", self._entries, np.int64(32))

    @functools.cached_property
    def places(self) -> tf.Tensor:
        """The place of each entry within its row."""
        return cast(self._entries, tf.int32)

    @functools.cached_property
    def _entries(self) -> tf.Tensor:
        """With the row in the upper 32 bits, and the place in the lower."""
        firsts = self._batch.once("firsts", lambda: tf.range(cast(self._batch.count, tf.int64)) * 2**32)
        return ranges(firsts, op("AddV2", firsts, cast(self.counts, tf.int64)))

    def times(self, factor: Fraction) -> Lengths:
        """After a reshape. Undoing that gives this very object back, which spares comparing the two."""
        if (scale := self._scale * factor) not in self._related:
            scaled = op("Mul", self.counts, factor.numerator)
            if factor.denominator > 1:
                require(scaled % factor.denominator == 0)
                scaled //= factor.denominator
            other = self._related[scale] = Lengths(scaled, self._batch)
            other._scale, other._related = scale, self._related
        return self._related[scale]


@dataclass(frozen=True, eq=False)
class Value:
    """`shape` is that of one row's tensor."""

    tensor: tf.Tensor
    form: Form
    shape: tf.TensorShape
    lengths: Any = None  # of a ragged one


class Batch:
    """Turns values into the forms that an op needs. Each conversion is made once."""

    def __init__(self, count: tf.Tensor) -> None:
        self.count, self._made = count, dict[Hashable, Any]()

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def shape(self, of_row: tf.TensorShape) -> tf.Tensor:
        """Of a stacked tensor."""
        return self.once(("shape", *of_row), lambda: tf.stack([self.count, *of_row]))

    def stacked(self, value: Value) -> tf.Tensor:
        """[rows, ...] of a shared or a stacked value."""
        if value.form is Form.STACKED:
            return value.tensor
        return self.once(("stacked", value), lambda: op("BroadcastTo", value.tensor, self.shape(value.shape)))

    def ragged(self, value: Value) -> Value:
        if value.form is Form.RAGGED:
            return value
        length, *rest = value.shape
        if length is None:  # it is shared
            lengths = Lengths(tf.fill([self.count], tf.shape(value.tensor)[0]), self)
            return Value(gather(value.tensor, lengths.places), Form.RAGGED, value.shape, lengths)
        lengths = self.once(length, lambda: Lengths(tf.fill([self.count], length), self))
        return Value(reshape(self.stacked(value), [-1, *rest]), Form.RAGGED, value.shape, lengths)

    def for_entries(self, value: Value, lengths: Lengths) -> tf.Tensor:
        """A stacked value, once for each entry of its row."""
        return self.once((value, lengths), lambda: gather(value.tensor, lengths.rows))

    def aligned(self, values: Sequence[Value]) -> tuple[Lengths, list[tf.Tensor]]:
        """Ragged values, which must be equally long in each row, or have one entry, which is then broadcast."""
        distinct = tuple(dict.fromkeys(value.lengths for value in values))
        if len(distinct) == 1:
            return distinct[0], [value.tensor for value in values]

        def common() -> tuple[Lengths, dict[Lengths, tf.Tensor]]:
            single = {each: op("Equal", each.counts, 1) for each in distinct}
            counts = distinct[-1].counts
            for each in reversed(distinct[:-1]):
                counts = op("SelectV2", single[each], counts, each.counts)
            lengths, indices = Lengths(counts, self), {}
            for each in distinct:
                require(op("LogicalOr", op("Equal", each.counts, counts), single[each]))
                places = op("SelectV2", gather(single[each], lengths.rows), 0, lengths.places)
                indices[each] = op("AddV2", gather(each.starts, lengths.rows), places)
            return lengths, indices

        lengths, indices = self.once(distinct, common)
        return lengths, [gather(value.tensor, indices[value.lengths]) for value in values]

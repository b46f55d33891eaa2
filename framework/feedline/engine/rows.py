"""The rows of one dataset: which record each comes from, and how it is read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.data.index import Index, read_at

Ticket = dict[str, Any]
"""The order for one row: its `row` number (-1 for a filler), its `lane`, the `epoch`, and which `visit` to that
row this is. When streaming, `payload` carries the record along."""

LOST = b"\xff"  # the payload of a record that the stream could not read


def ticket(row: Any, *, epoch: Any = 0, visit: Any = None, lane: Any = 0) -> Ticket:
    zeros = tf.zeros_like(row, tf.int64)
    values = {"row": row, "epoch": epoch, "visit": epoch if visit is None else visit, "lane": lane}
    return {name: tf.cast(value, tf.int64) + zeros for name, value in values.items()}


def ticket_spec(streamed: bool = False) -> dict[str, tf.TensorSpec]:
    numbers = dict.fromkeys(("row", "epoch", "visit", "lane"), tf.TensorSpec([], tf.int64))
    return numbers | ({"payload": tf.TensorSpec([], tf.string)} if streamed else {})


@dataclass(frozen=True, eq=False)
class Rows:
    """`records` holds each row's record, ascending. `parts` holds its number among its siblings, for each plugin
    that splits or filters records."""

    index: Index
    records: np.ndarray
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    unsplit: Rows | None = None  # the rows before `data.split` chose among them

    def __len__(self) -> int:
        return len(self.records)

    @property
    def share_records(self) -> bool:
        return bool((np.diff(self.records) == 0).any())

    def choose(self, chosen: np.ndarray) -> Rows:
        parts = {name: part[chosen] for name, part in self.parts.items()}
        return Rows(self.index, self.records[chosen], parts, self)

    def repeat(self, key: str, counts: np.ndarray) -> Rows:
        """Each row as many times as `counts` says."""
        parts = {name: np.repeat(part, counts) for name, part in self.parts.items()}
        parts[key] = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return replace(self, records=np.repeat(self.records, counts), parts=parts)


@dataclass(frozen=True, eq=False)
class Entry:
    """One row's line of the table."""

    record: tf.Tensor
    path: tf.Tensor
    number: tf.Tensor  # within the file
    offset: tf.Tensor
    parts: dict[str, tf.Tensor]


class Table:
    """The rows as tensors. Each dataset makes its own, since a tensor belongs to the graph that it was made in."""

    SPEC = tf.TensorSpec([None, None], tf.int64), tf.TensorSpec([None], tf.string)

    def __init__(self, rows: Rows, tensors: tuple[tf.Tensor, tf.Tensor] | None = None) -> None:
        self.rows = rows
        self.tensors = tensors or _tensors(rows)

    def entry(self, row: tf.Tensor) -> Entry:
        lines, paths = self.tensors
        record, file, number, offset, *parts = tf.unstack(tf.gather(lines, row), 4 + len(self.rows.parts))
        named = {key: tf.cast(part, tf.int32) for key, part in zip(self.rows.parts, parts, strict=True)}
        return Entry(record, tf.gather(paths, file), number, offset, named)

    def read(self, ticket: Ticket, entry: Entry) -> tf.Tensor:
        if tf.executing_eagerly():
            return tf.constant(self.rows.index.read(int(entry.record)))
        if "payload" not in ticket:
            return read_at(entry.path, entry.offset)
        # A stream gives up a file at its first damaged record. Unless it is compressed, the rest can still be read.
        return tf.cond(ticket["payload"] == LOST, lambda: read_at(entry.path, entry.offset), lambda: ticket["payload"])


def _tensors(rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
    index, files = rows.index, rows.index.file_of(rows.records)
    columns = [rows.records, files, rows.records - index.starts[files], index.offsets[rows.records]]
    return tf.constant(np.stack([*columns, *rows.parts.values()], 1), tf.int64), tf.constant(index.files)

"""The rows of one dataset: which record each comes from."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.data.storage.index import Index

RowKey = dict[str, Any]
"""Says which row to make: its `row` number (-1 for a filler), its `group`, the `epoch`, and which `visit` to that
row this is. Where the record has been read already, `serialized` carries it along."""


def row_key(row: Any, *, epoch: Any = 0, visit: Any = None, group: Any = 0) -> RowKey:
    zeros = tf.zeros_like(row, tf.int64)
    values = {"row": row, "epoch": epoch, "visit": epoch if visit is None else visit, "group": group}
    return {name: tf.cast(value, tf.int64) + zeros for name, value in values.items()}


@dataclass(frozen=True, eq=False)
class Rows:
    """`records` holds each row's record, ascending. `parts` holds its number among its record's rows, for each plugin
    that splits or filters records. All are int32."""

    index: Index
    records: np.ndarray
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    unsplit: Rows | None = None  # the rows before the hash split chose among them

    @staticmethod
    def of(index: Index) -> Rows:
        """One row for each record."""
        return Rows(index, np.arange(len(index), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.records)

    @property
    def are_records(self) -> bool:
        """Whether row n is record n, for every record."""
        return not self.parts and len(self) == len(self.index)

    @functools.cached_property
    def record_count(self) -> int:
        """How many different records the rows come from."""
        return 1 + int(np.count_nonzero(self.records[1:] != self.records[:-1])) if self.parts else len(self)

    @functools.cached_property
    def identity(self) -> str:
        """Changes with the rows, and with anything that could change their records."""
        digest = hashlib.sha256(repr([[file.identity for file in self.index.files], list(self.index.faults)]).encode())
        for column in self.records, *self.parts.values():
            digest.update(column.data)
        return digest.hexdigest()

    def bounds_of_files(self) -> np.ndarray:
        """Each file's first row, and then the number of rows."""
        return np.searchsorted(self.records, self.index.starts.astype(np.int32))

    def choose(self, chosen: np.ndarray) -> Rows:
        parts = {name: part[chosen] for name, part in self.parts.items()}
        return Rows(self.index, self.records[chosen], parts, self)

    def repeat(self, key: str, counts: np.ndarray) -> Rows:
        """Each row as many times as `counts` says."""
        parts = {name: np.repeat(part, counts) for name, part in self.parts.items()}
        firsts = np.cumsum(counts, dtype=np.int32) - counts.astype(np.int32)
        parts[key] = np.arange(counts.sum(), dtype=np.int32) - np.repeat(firsts, counts)
        return replace(self, records=np.repeat(self.records, counts), parts=parts)

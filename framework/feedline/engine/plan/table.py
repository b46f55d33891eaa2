"""The rows as tensors, mapped into memory from files in the cache.

A constant would be copied into each graph, and a GraphDef holds 2 GB at most.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.cache import cached_file
from feedline.base.internals import keep_unfolded
from feedline.base.tensors import check
from feedline.data.storage.checksums import checksum_of
from feedline.engine.plan.rows import Rows
from feedline.errors import DataError

_NOWHERE = 2**62  # the offset of a record that must not be read
_CHUNK = 2**18
_MOST_EMBEDDED = 2**29  # bytes


@dataclass(frozen=True, eq=False)
class Entry:
    """One row's line of the table."""

    record: tf.Tensor
    path: tf.Tensor
    offset: tf.Tensor
    parts: dict[str, tf.Tensor]
    checksum: tf.Tensor | None = None

    def verified(self, serialized: tf.Tensor) -> tf.Tensor:
        """Fails on a record that has changed since the pipeline was built."""
        if self.checksum is None:
            return serialized
        with tf.control_dependencies(check(checksum_of(serialized) == self.checksum, None, "it has changed.")):
            return tf.identity(serialized)


class Table:
    """Each dataset makes its own, since a tensor belongs to the graph that it was made in."""

    SPEC = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.string)

    def __init__(self, rows: Rows, tensors: tuple[tf.Tensor, ...]) -> None:
        self._parts, self._index, self._width = list(rows.parts), rows.index, _width(rows)
        self.tensors = tensors
        """Each row's record, file, parts and perhaps checksum; each row's offset; and each file's path."""

    @staticmethod
    def of(rows: Rows, embedded: bool = False) -> Table:
        """An `embedded` table is a constant after all, for machines that cannot see this one's cache."""
        lines = large_tensor(functools.partial(_lines, rows), tf.int32, [len(rows), _width(rows)], embedded)
        if not rows.index.has_ops:
            return Table(rows, (lines, tf.zeros([0], tf.int64), tf.zeros([0], tf.string)))
        offsets = large_tensor(functools.partial(_offsets, rows), tf.int64, [len(rows)], embedded)
        return Table(rows, (lines, offsets, tf.constant([file.source.path for file in rows.index.files])))

    def entry(self, row: tf.Tensor) -> Entry:
        lines, offsets, paths = self.tensors
        record, file, *parts = tf.unstack(tf.gather(lines, row), self._width, axis=-1)
        checksum = None if self._index.checksums is None else parts.pop()
        path, offset = (tf.gather(paths, file), tf.gather(offsets, row)) if self._index.has_ops else (None, None)
        return Entry(tf.cast(record, tf.int64), path, offset, dict(zip(self._parts, parts, strict=True)), checksum)


def large_tensor(chunks: Callable[[], Iterable[Any]], dtype: tf.DType, shape: list[int], embedded: bool) -> tf.Tensor:
    """The chunks, which are arrays of that type, one after the other."""
    try:
        path = None if embedded else cached_file("tables", chunks)
    except DataError:  # a full disk need not end a run whose table fits in a graph
        if math.prod(shape) * dtype.size > _MOST_EMBEDDED:
            raise
        path = None
    if path is None:
        return tf.constant(np.concatenate(list(chunks())), dtype, shape)
    mapped = tf.raw_ops.ImmutableConst(dtype=dtype, shape=shape, memory_region_name=str(path))
    if not tf.executing_eagerly():
        keep_unfolded(mapped.op)  # folding would copy the table only to find it too large
    return mapped


def _width(rows: Rows) -> int:
    return 2 + len(rows.parts) + (rows.index.checksums is not None)


def _lines(rows: Rows) -> Iterator[np.ndarray]:
    index = rows.index
    for start in range(0, len(rows), _CHUNK):
        records, *parts = (column[start : start + _CHUNK] for column in (rows.records, *rows.parts.values()))
        checksums = [] if index.checksums is None else [index.checksums[records]]
        yield np.stack([records, index.file_of(records).astype(np.int32), *parts, *checksums], 1)


def _offsets(rows: Rows) -> Iterator[np.ndarray]:
    index, faults = rows.index, np.array(list(rows.index.faults), np.int32)
    bounds = rows.bounds_of_files().tolist()
    for file, first, start, end in zip(index.files, index.starts.tolist(), bounds, bounds[1:], strict=False):
        offsets = np.asarray(file.source.offsets(), np.int64)
        for chunk in range(start, end, _CHUNK):
            records = rows.records[chunk : min(chunk + _CHUNK, end)]
            found = offsets[records - first]
            yield np.where(np.isin(records, faults), _NOWHERE, found) if len(faults) else found

"""Tickets for files that are read front to back. They carry their records along."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.engine.rows import LOST, Rows, Ticket, ticket
from feedline.rng import Rng, stable_hash

Dataset: TypeAlias = tf.data.Dataset
_FILES_AT_ONCE = 8  # part of the order, so it cannot follow the number of cores


class Stream:
    def __init__(self, rows: Rows) -> None:
        index = rows.index
        self._rows = rows
        self._paths, self._compression = tf.constant(index.files), tf.constant(index.compression)
        self._starts = tf.constant(index.starts, tf.int64)
        self._first_rows = tf.constant(np.searchsorted(rows.records, np.arange(len(index) + 1)), tf.int64)
        # The reader stops before a file's first known fault, so that an oversized record is never allocated.
        faults = np.array([*sorted(index.faults), len(index)])
        self._sound = tf.constant(faults[np.searchsorted(faults, index.starts[:-1])] - index.starts[:-1], tf.int64)

    def one_pass(self, total: int) -> Dataset:
        """The rows in file order, then fillers up to `total`."""
        rows = Dataset.range(len(self._rows.index.files)).flat_map(lambda file: self._file(file, 0))
        fillers = Dataset.from_tensors({**ticket(-1), "payload": LOST}).repeat(total - len(self._rows))
        return rows.concatenate(fillers)

    def endless(self, settings: Settings, position: Any) -> Dataset:
        """The training rows from `position` on. The part of its epoch before it is read again, but not parsed."""
        count = len(self._rows)
        room = settings.data.stream_buffer_mb * 2**20 / max(self._rows.index.lengths.mean(), 256)

        def epoch(number: tf.Tensor) -> Dataset:
            files = Rng(settings.seed, tf.stack([number, 0]), ("files",)).permutation(len(self._rows.index.files))
            rows = Dataset.from_tensor_slices(files).interleave(lambda f: self._file(f, number), _FILES_AT_ONCE)
            return _shuffled(rows, int(min(max(room, 1), count)), stable_hash(settings.seed, "buffer"), number)

        return Dataset.range(position // count, 2**62).flat_map(epoch).skip(position % count)

    def _file(self, file: tf.Tensor, epoch: Any) -> Dataset:
        def rows(record: tf.Tensor, payload: tf.Tensor) -> Dataset:
            numbers = tf.range(self._first_rows[record], self._first_rows[record + 1])
            tickets: Ticket = {**ticket(numbers, epoch=epoch), "payload": tf.fill(tf.shape(numbers), payload)}
            return Dataset.from_tensor_slices(tickets)

        # The reader gives up a file at its first damaged record. The index says how many are lost with it.
        reader = tf.data.TFRecordDataset(self._paths[file], self._compression[file], buffer_size=2**20)
        payloads = reader.take(self._sound[file]).ignore_errors().concatenate(Dataset.from_tensors(LOST).repeat())
        return Dataset.zip(Dataset.range(self._starts[file], self._starts[file + 1]), payloads).flat_map(rows)


def _shuffled(dataset: Dataset, size: int, seed: int, epoch: tf.Tensor) -> Dataset:
    """`Dataset.shuffle` would mix in the global seed."""
    specs = tf.nest.flatten(dataset.element_spec)
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=size,
        seed=seed,
        seed2=epoch + 1,
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(shuffled, dataset.element_spec)

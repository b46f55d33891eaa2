"""Keys for files that are read front to back. They carry their records along."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.base.rng import Rng, stable_hash
from feedline.config.settings import Settings
from feedline.data.ops import scanner
from feedline.data.storage.index import UNREAD
from feedline.engine.plan.rows import Rows, row_key
from feedline.engine.plan.table import large_tensor

Dataset: TypeAlias = tf.data.Dataset
_FILES_AT_ONCE = 8  # it decides the order of the rows, so it cannot follow the number of cores


class Stream:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._index = rows, rows.index
        self._scan, self._starts = scanner(rows.index), tf.constant(rows.index.starts, tf.int64)
        if not rows.are_records:
            firsts = np.searchsorted(rows.records, np.arange(len(rows.index) + 1, dtype=np.int32))
            self._first_rows = large_tensor(lambda: [firsts], tf.int64, [len(firsts)], embedded=False)

    def one_pass(self, total: int) -> Dataset:
        """The rows in file order, then fillers up to `total`."""
        rows = Dataset.range(len(self._index.files)).flat_map(lambda file: self._file(file, 0))
        fillers = Dataset.from_tensors({**row_key(-1), "serialized": UNREAD}).repeat(total - len(self._rows))
        return rows.concatenate(fillers)

    def endless(self, settings: Settings, position: Any, epoch_rows: int) -> Dataset:
        """The training rows from `position` on. The part of its epoch before it is read again, but not parsed."""
        count = len(self._rows)
        room = settings.data.stream_buffer_mb * 2**20 / max(self._index.mean_size(), 256)

        def epoch(number: tf.Tensor) -> Dataset:
            files = Rng(settings.seed, tf.stack([number, 0]), ("files",)).permutation(len(self._index.files))
            rows = Dataset.from_tensor_slices(files).interleave(lambda f: self._file(f, number), _FILES_AT_ONCE)
            return _shuffled(rows, int(min(max(room, 1), count)), stable_hash(settings.seed, "buffer"), number)

        keys = Dataset.range(position // count, 2**62).flat_map(epoch).skip(position % count)
        if epoch_rows == count:
            return keys
        return keys.enumerate(position).map(lambda place, key: key | {"epoch": place // epoch_rows})

    def _file(self, file: tf.Tensor, epoch: Any) -> Dataset:
        def rows(record: tf.Tensor, serialized: tf.Tensor) -> Dataset:
            if self._rows.are_records:
                return Dataset.from_tensors({**row_key(record, epoch=epoch), "serialized": serialized})
            numbers = tf.range(self._first_rows[record], self._first_rows[record + 1])
            keys = {**row_key(numbers, epoch=epoch), "serialized": tf.fill(tf.shape(numbers), serialized)}
            return Dataset.from_tensor_slices(keys)

        return Dataset.zip(Dataset.range(self._starts[file], self._starts[file + 1]), self._scan(file)).flat_map(rows)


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

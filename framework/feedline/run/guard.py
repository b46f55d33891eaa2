"""Batches in which a row that fails is replaced.

A graph has no try/except, but a sub-dataset under `ignore_errors` comes out empty when it fails. Each batch is
first tried whole, which costs next to nothing. Only if that fails is it made again with a guard around each row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.plan.rows import RowKey

Dataset: TypeAlias = tf.data.Dataset
Outputs = dict[str, Any]
_BATCHES_AT_ONCE = 4  # further threads work within a batch, so that memory does not grow with the cores


def dataset_options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # Nothing here is left to tune or to fuse. Rewriting the graph delays the start, and tuning times every op.
    options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


class Guard(ABC):
    """A subclass says how a row is made, and what takes the place of one that fails."""

    reads_batches: bool
    """Whether `read_batch` has anything to do."""

    @abstractmethod
    def read_batch(self, keys: RowKey) -> RowKey:
        """A batch's keys, carrying the records that are read in Python."""

    @abstractmethod
    def make(self, key: RowKey) -> Outputs:
        """A row, whose pictures may still wait for `complete`."""

    @abstractmethod
    def complete(self, batch: Outputs, threads: int) -> Outputs:
        """A batch of such rows with its pictures rendered, on so many threads."""

    @abstractmethod
    def filler(self, key: RowKey) -> Outputs:
        """A complete row that stands for nothing."""

    @abstractmethod
    def on_failure(self, failed: RowKey, keys: RowKey) -> Dataset:
        """A dataset whose first element takes a failed row's place. `keys` are those of its batch."""

    def ends_run(self, row: Outputs) -> Any:
        """Whether this row from `on_failure` makes the rest of its batch needless."""
        return False

    def batches(self, steps: Dataset, size: int, threads: int) -> Dataset:
        """One batch for each element of `steps`, which holds `size` keys with those for fillers last."""
        at_once = min(threads, _BATCHES_AT_ONCE)
        within = -(-threads // at_once)

        def carefully(keys: RowKey) -> Dataset:
            def row(key: RowKey) -> Dataset:
                made = _first_of(self.attempt(Dataset.from_tensors(key)), key, lambda bad: self.on_failure(bad, keys))
                return made.flat_map(repeated)

            def repeated(row: Outputs) -> Dataset:
                return Dataset.from_tensors(row).repeat(tf.where(self.ends_run(row), np.int64(size), np.int64(1)))

            each, real = Dataset.from_tensor_slices(keys), tf.math.count_nonzero(keys["row"] >= 0)
            rows = each.take(real).flat_map(row).concatenate(each.skip(real).map(self.filler))
            return rows.batch(size, drop_remainder=True)

        def step(keys: RowKey) -> Dataset:
            if self.reads_batches:  # in a dataset of its own, since `interleave` calls `step` under a lock
                each = Dataset.from_tensors(keys).map(self.read_batch).flat_map(Dataset.from_tensor_slices)
            else:
                each = Dataset.from_tensor_slices(keys)
            # A batch with fillers goes the careful way at once.
            each = each.take(tf.where(keys["row"][-1] >= 0, np.int64(size), np.int64(0)))
            return _first_of(self._whole(each, size, self.complete, within), keys, carefully)

        if threads == 1:
            return steps.flat_map(step)
        return steps.interleave(step, cycle_length=at_once, num_parallel_calls=at_once, deterministic=True)

    def attempt(self, keys: Dataset) -> Dataset:
        """The rows that can be made. `keys` must be finite."""

        def only_row(batch: Outputs, threads: int) -> Outputs:
            """`unbatch` crashes TensorFlow 2.15 on an empty tensor."""
            return tf.nest.map_structure(lambda tensor: tensor[0], self.complete(batch, threads))

        return self._whole(keys, 1, only_row, 1)

    def _whole(self, keys: Dataset, size: int, complete: Callable[[Outputs, int], Outputs], threads: int) -> Dataset:
        """The full batches in which no row fails."""
        rows = keys.map(self.make, threads if threads > 1 else None)
        return rows.batch(size, drop_remainder=True).map(lambda batch: complete(batch, threads)).ignore_errors()


def _first_of(first: Dataset, value: Any, second: Callable[[Any], Dataset]) -> Dataset:
    """`flat_map` puts off building the second dataset until it is needed."""
    return first.concatenate(Dataset.from_tensors(value).flat_map(second)).take(1)

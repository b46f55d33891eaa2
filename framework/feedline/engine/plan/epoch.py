"""What a sampler works with: its rows' visits, and one epoch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.plan.permutation import permute, scramble
from feedline.engine.plan.table import large_tensor
from feedline.errors import ConfigError, PluginError

_ONE = 2**30  # one visit, in the whole numbers that visits are summed in


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows' expected visits, laid end to end. An epoch visits the rows under a comb of `total` teeth, which are one
    visit apart and start at a random place. This is systematic sampling."""

    total: int
    ends: np.ndarray | None = None  # int64 [rows]. None where each row has one visit

    @staticmethod
    def of(expected: np.ndarray, limit: int) -> Visits:
        if not (np.isfinite(expected).all() and (expected >= 0).all()):
            raise PluginError("`visits` must give each row a finite number, 0 or more.")
        if not 0.5 < (total := float(expected.sum(dtype=float))) <= limit:
            raise ConfigError(
                f"gives an epoch of {total:.3g} rows, which must be from 1 to `limits.records` ({limit})."
            )
        # Only the fractions are scaled to a whole total, so that no row loses a visit which it is sure of.
        whole, fractions = np.divmod(expected + 1e-9, 1, dtype=float)
        np.cumsum(fractions, out=fractions)
        fractions *= _ONE * (round(total) - whole.sum()) / fractions[-1]
        ends = np.cumsum(whole, out=whole).astype(np.int64) * _ONE
        ends += np.rint(fractions, out=fractions).astype(np.int64)
        return Visits(round(total), ends)


class Epoch:
    """What `Sampler.rows_at` gets. Its methods work on int64 tensors, and depend only on the seed and the epoch."""

    def __init__(
        self, secret: tf.Tensor, visits: Visits, batch_size: int, row_of: Callable[[tf.Tensor], tf.Tensor], embed: bool
    ) -> None:
        self._secret, self._ends, self._row_of, self._embed = secret, visits.ends, row_of, embed
        self.visits = visits.total
        """The sum of all rows' visits, rounded."""
        self.batch_size = batch_size
        """The rows of one step, over all shards."""

    def shuffled(self, numbers: tf.Tensor, size: Any, *salts: tf.Tensor) -> tf.Tensor:
        """Where a random order of the numbers below `size` puts these. Each value of the `salts` has another order."""
        secret = self._secret
        for salt in salts:
            secret = scramble(secret + salt + 1)
        return permute(numbers, tf.cast(size, tf.int64) + tf.zeros_like(numbers), secret, False)

    def rows(self, visits: tf.Tensor) -> tf.Tensor:
        """The row of each of these visits, which are numbered from 0 through the rows as they are stored."""
        if self._ends is None:
            return self._row_of(visits)
        teeth = tf.reshape(visits * _ONE + scramble(self._secret - 1) % _ONE, [-1])
        places = tf.searchsorted(self.table(self._ends), teeth, "right", tf.int64)
        return self._row_of(tf.reshape(places, tf.shape(visits)))

    def table(self, array: np.ndarray) -> tf.Tensor:
        """An array with an entry for each row as a tensor, without a copy of it in the graph."""
        array = np.ascontiguousarray(array)
        return large_tensor(lambda: [array], tf.as_dtype(array.dtype), list(array.shape), self._embed)

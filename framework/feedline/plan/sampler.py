"""Which row stands at each position. It is arithmetic, so any step costs the same to reach."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.plan.plan import Plan
from feedline.plan.rows import RowKey, row_key
from feedline.plan.stream import Stream
from feedline.plan.table import large_tensor
from feedline.rng import stable_hash

Dataset: TypeAlias = tf.data.Dataset
_ROUNDS = 40
_KEYS_AT_ONCE = 2048
_MIX_PERIOD = 10_000


class Sampler:
    """It holds tensors, so each dataset makes its own."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._settings = plan, plan.settings
        self._sizes = np.array([len(group.rows) for group in plan.groups])
        if plan.bucketed:
            rows = [np.asarray(group.rows, np.int32) for group in plan.groups]
            self._bucket_rows = large_tensor(lambda: rows, tf.int32, [plan.rows], plan.portable)

    def steps(self, start: int, first_step: Any) -> Dataset:
        """This shard's keys, a batch at a time. Step 0 is at position `start`."""
        settings, steps_per_epoch = self._settings, self._plan.steps_per_epoch
        size, batch = settings.batch_size, settings.global_batch
        first_step = tf.convert_to_tensor(first_step, tf.int64)
        mine = slice(settings.shard.index * size, (settings.shard.index + 1) * size)
        if (dataset := self._plan.groups[0].dataset).index.streams:
            stream, position = Stream(dataset.rows), start + first_step * batch
            if settings.training:
                rows = stream.endless(settings, position)
            else:
                rows = stream.one_pass(steps_per_epoch * batch).skip(position)
            return rows.batch(batch, drop_remainder=True).map(lambda each: {k: v[mine] for k, v in each.items()})
        at = self._shuffled() if settings.training else self._in_turn
        end = 2**62 // batch if settings.training else steps_per_epoch
        # The service hands out single elements of the first dataset to its workers.
        chunk = 1 if settings.service.address else -(-_KEYS_AT_ONCE // size)

        def keys(first: tf.Tensor) -> RowKey:
            steps = tf.range(first, tf.minimum(first + chunk, end))
            return at(start + steps[:, None] * batch + np.arange(batch)[mine])

        return Dataset.range(first_step, end, chunk).map(keys).unbatch()

    def row(self, group: Any, place: tf.Tensor) -> tf.Tensor:
        """The row at a place among those of a group."""
        if not self._plan.bucketed:
            return place
        first = tf.gather(np.cumsum(self._sizes) - self._sizes, group)
        return tf.cast(tf.gather(self._bucket_rows, first + place), tf.int64)

    def _in_turn(self, positions: tf.Tensor) -> RowKey:
        """Each bucket ends with fillers of its own. Otherwise there are fillers after the last group only."""
        sizes, batch = self._sizes, self._settings.global_batch
        spans = sizes + -sizes % batch if self._plan.bucketed else sizes
        starts = np.cumsum(spans) - spans
        group = tf.math.count_nonzero(positions[..., None] >= starts[1:], -1)
        place, size = positions - tf.gather(starts, group), tf.gather(sizes, group)
        return row_key(tf.where(place < size, self.row(group, tf.minimum(place, size - 1)), -1), group=group)

    def _shuffled(self) -> Callable[[tf.Tensor], RowKey]:
        sizes, bucketed = self._sizes, self._plan.bucketed
        weights = np.array([group.weight for group in self._plan.groups])
        turns = sizes if bucketed else np.maximum(np.round(weights / weights.sum() * _MIX_PERIOD), 1).astype(int)
        turns = turns // np.gcd.reduce(turns)
        unit = self._settings.global_batch if bucketed else 1
        period = _spread(turns)
        schedule = large_tensor(lambda: [period], tf.int32, list(period.shape), self._plan.portable)

        def at(positions: tf.Tensor) -> RowKey:
            turn = positions // unit
            group, rank = tf.unstack(tf.cast(tf.gather(schedule, turn % turns.sum()), tf.int64), axis=-1)
            taken = (turn // turns.sum() * tf.gather(turns, group) + rank) * unit + positions % unit
            size = tf.gather(sizes, group)
            visit = taken // size
            secret = _scramble(_scramble(visit + stable_hash(self._settings.seed, "order")) + group)
            row = self.row(group, permute(taken % size, size, secret))
            return row_key(row, epoch=positions // self._plan.rows, visit=visit, group=group)

        return at


def _spread(turns: np.ndarray) -> np.ndarray:
    """One period of the schedule, with each group's turns evenly spaced: (group, its earlier turns)."""
    groups = np.repeat(np.arange(len(turns), dtype=np.int32), turns)
    ranks = np.concatenate([np.arange(count, dtype=np.int32) for count in turns])
    return np.stack([groups, ranks], 1)[np.argsort((ranks + 0.5) / turns[groups], kind="stable")]


def permute(places: tf.Tensor, size: tf.Tensor, secret: tf.Tensor) -> tf.Tensor:
    """A keyed permutation of the numbers below `size`: the swap-or-not shuffle of Hoang, Morris and Rogaway.

    TensorFlow's `index_shuffle` is no permutation at some sizes. Stored resume states depend on this function.
    """

    def swap(turn: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        turn_secret = _scramble(secret + turn)
        partners = (turn_secret % size - places) % size
        return turn + 1, tf.where(_scramble(turn_secret + tf.maximum(places, partners)) < 0, partners, places)

    return tf.while_loop(lambda turn, _: turn < _ROUNDS, swap, (tf.constant(0, tf.int64), places))[1]


def _scramble(value: tf.Tensor) -> tf.Tensor:
    """Scramble int64s, with the multipliers of SplitMix64."""
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        value = tf.bitwise.bitwise_xor(value, tf.bitwise.right_shift(value, 31)) * (multiplier - 2**64)
    return value

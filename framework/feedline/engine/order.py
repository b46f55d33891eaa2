"""Which row stands at each position. It is arithmetic, so any step costs the same to reach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Ticket, ticket
from feedline.engine.stream import Stream
from feedline.rng import stable_hash

Dataset: TypeAlias = tf.data.Dataset
_ROUNDS = 40
_TICKETS_AT_ONCE = 2048
_MIX_PERIOD = 10_000


@dataclass(frozen=True, eq=False)
class Lane:
    """Rows that one recipe makes: all of a dataset's, or those of one bucket."""

    recipe: Recipe
    rows: np.ndarray
    weight: float


@dataclass(frozen=True, eq=False)
class Order:
    """Each lane is an endless run of its own epochs. Lanes take turns by row, or as buckets by global step."""

    settings: Settings
    lanes: Sequence[Lane]
    bucketed: bool

    @property
    def rows(self) -> int:
        return sum(len(lane.rows) for lane in self.lanes)

    @property
    def steps_per_epoch(self) -> int:
        batch = self.settings.global_batch
        if self.bucketed and not self.settings.training:
            return sum(-(-len(lane.rows) // batch) for lane in self.lanes)
        return -(-self.rows // batch)

    def steps(self, start: int, first_step: Any) -> Dataset:
        """This shard's tickets, a batch at a time. Step 0 is at position `start`."""
        settings = self.settings
        size, batch = settings.batch_size, settings.global_batch
        first_step = tf.convert_to_tensor(first_step, tf.int64)
        mine = slice(settings.shard.index * size, (settings.shard.index + 1) * size)
        if self.lanes[0].recipe.streams:
            stream, position = Stream(self.lanes[0].recipe.rows), start + first_step * batch
            if settings.training:
                rows = stream.endless(settings, position)
            else:
                rows = stream.one_pass(self.steps_per_epoch * batch).skip(position)
            return rows.batch(batch, drop_remainder=True).map(lambda each: {k: v[mine] for k, v in each.items()})
        at = self._shuffled() if settings.training else self._in_turn()
        end = 2**62 // batch if settings.training else self.steps_per_epoch
        # The service hands out single elements of the first dataset to its workers.
        chunk = 1 if settings.service.address else -(-_TICKETS_AT_ONCE // size)

        def tickets(first: tf.Tensor) -> Ticket:
            steps = tf.range(first, tf.minimum(first + chunk, end))
            return at(start + steps[:, None] * batch + np.arange(batch)[mine])

        return Dataset.range(first_step, end, chunk).map(tickets).unbatch()

    def _in_turn(self) -> Callable[[tf.Tensor], Ticket]:
        batch = self.settings.global_batch
        blocks = [np.stack([lane.rows, np.full(len(lane.rows), n)], 1) for n, lane in enumerate(self.lanes)]
        groups = blocks if self.bucketed else [np.concatenate(blocks)]
        filled = [np.concatenate([g, np.tile([-1, g[-1, 1]], (-len(g) % batch, 1))]) for g in groups]
        table = tf.constant(np.concatenate(filled), tf.int64)

        def at(positions: tf.Tensor) -> Ticket:
            row, lane = tf.unstack(tf.gather(table, positions), axis=-1)
            return ticket(row, lane=lane)

        return at

    def _shuffled(self) -> Callable[[tf.Tensor], Ticket]:
        sizes = np.array([len(lane.rows) for lane in self.lanes])
        weights = np.array([lane.weight for lane in self.lanes])
        turns = sizes if self.bucketed else np.maximum(np.round(weights / weights.sum() * _MIX_PERIOD), 1).astype(int)
        turns //= np.gcd.reduce(turns)
        unit = self.settings.global_batch if self.bucketed else 1
        schedule = tf.constant(_spread(turns), tf.int64)
        rows = tf.constant(np.concatenate([lane.rows for lane in self.lanes]), tf.int64)

        def at(positions: tf.Tensor) -> Ticket:
            turn = positions // unit
            lane, rank = tf.unstack(tf.gather(schedule, turn % turns.sum()), axis=-1)
            taken = (turn // turns.sum() * tf.gather(turns, lane) + rank) * unit + positions % unit
            size = tf.gather(sizes, lane)
            visit = taken // size
            key = _mix(_mix(visit + stable_hash(self.settings.seed, "order")) + lane)
            row = tf.gather(rows, tf.gather(np.cumsum(sizes) - sizes, lane) + permute(taken % size, size, key))
            return ticket(row, epoch=positions // self.rows, visit=visit, lane=lane)

        return at


def _spread(turns: np.ndarray) -> np.ndarray:
    """One period of the schedule, with each lane's turns evenly spaced: (lane, its earlier turns)."""
    lanes = np.repeat(np.arange(len(turns)), turns)
    ranks = np.concatenate([np.arange(count) for count in turns])
    return np.stack([lanes, ranks], 1)[np.argsort((ranks + 0.5) / turns[lanes], kind="stable")]


def permute(places: tf.Tensor, size: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """A keyed permutation of the numbers below `size`: the swap-or-not shuffle of Hoang, Morris and Rogaway.

    TensorFlow's `index_shuffle` is no permutation at some sizes. Stored resume states depend on this function.
    """

    def swap(turn: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        turn_key = _mix(key + turn)
        partners = (turn_key % size - places) % size
        return turn + 1, tf.where(_mix(turn_key + tf.maximum(places, partners)) < 0, partners, places)

    return tf.while_loop(lambda turn, _: turn < _ROUNDS, swap, (tf.constant(0, tf.int64), places))[1]


def _mix(value: tf.Tensor) -> tf.Tensor:
    """Scramble int64s, with the multipliers of SplitMix64."""
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        value = tf.bitwise.bitwise_xor(value, tf.bitwise.right_shift(value, 31)) * (multiplier - 2**64)
    return value

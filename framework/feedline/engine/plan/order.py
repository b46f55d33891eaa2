"""Which row stands at each position. It is arithmetic, so any step costs the same to reach."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.base.rng import stable_hash
from feedline.config.settings import counts_from_end
from feedline.engine.plan.epoch import Epoch
from feedline.engine.plan.permutation import permute, scramble
from feedline.engine.plan.plan import Plan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.siblings import FAMILY, with_siblings
from feedline.engine.plan.stream import Stream
from feedline.engine.plan.table import large_tensor
from feedline.errors import ConfigError, PluginError
from feedline.plugin.calls import calling

Dataset: TypeAlias = tf.data.Dataset
_KEYS_AT_ONCE = 2048
_MIX_PERIOD = 10_000


class Order:
    """It holds tensors, so each dataset makes its own."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._settings = plan, plan.settings
        self._sizes, self._bucketed = np.array(plan.lengths), plan.bucketed and not plan.scaled
        self._sampled = plan.groups[0].dataset.sampler is not None
        # A trainer rounds each epoch up to whole steps. To meet the end of its run, epochs must be counted as it does.
        as_trainer = plan.settings.training and (counts_from_end(plan.settings.augment) or plan.scaled)
        self._epoch_rows = plan.steps_per_epoch * plan.settings.global_batch if as_trainer else plan.rows
        if self._bucketed:
            rows = [np.asarray(group.rows, np.int32) for group in plan.groups]
            self._firsts = np.cumsum([0, *map(len, rows)])
            self._bucket_rows = large_tensor(lambda: rows, tf.int32, [int(self._firsts[-1])], plan.portable)
        if plan.settings.training:
            weights = np.array([group.weight for group in plan.groups[: len(self._sizes)]])
            turns = np.maximum(np.round(weights / weights.sum() * _MIX_PERIOD), 1).astype(int)
            turns = self._sizes if self._bucketed else turns
            self._turns, self._unit = turns // np.gcd.reduce(turns), plan.settings.global_batch if self._bucketed else 1
            period = _spread(self._turns)
            self._schedule = large_tensor(lambda: [period], tf.int32, list(period.shape), plan.portable)

    def steps(self, start: int, first_step: Any) -> Dataset:
        """This shard's keys, a batch at a time. Step 0 is at position `start`."""
        settings, steps_per_epoch = self._settings, self._plan.steps_per_epoch
        size, batch = settings.batch_size, settings.global_batch
        first_step = tf.convert_to_tensor(first_step, tf.int64)
        mine = slice(settings.shard.index * size, (settings.shard.index + 1) * size)
        if (dataset := self._plan.groups[0].dataset).index.streams:
            stream, position = Stream(dataset.rows), start + first_step * batch
            if self._plan.has_siblings:
                return self._streamed_families(stream, start, position).batch(size, drop_remainder=True)
            if settings.training:
                rows = stream.endless(settings, position, self._epoch_rows)
            else:
                rows = stream.one_pass(steps_per_epoch * batch).skip(position)
            return rows.batch(batch, drop_remainder=True).map(lambda each: {k: v[mine] for k, v in each.items()})
        at = self._shuffled if settings.training else self._in_turn
        end = 2**62 // batch if settings.training else steps_per_epoch
        # The service hands out single elements of the first dataset to its workers.
        chunk = 1 if settings.service.address else -(-_KEYS_AT_ONCE // size)

        def keys(first: tf.Tensor) -> RowKey:
            steps = tf.range(first, tf.minimum(first + chunk, end))
            firsts = start + steps[:, None] * batch
            key = at(firsts + np.arange(batch)[mine])
            return key | {"group": key["group"] + self._scale_at(firsts)} if self._plan.scaled else key

        return Dataset.range(first_step, end, chunk).map(keys).unbatch()

    def most_members(self, start: int) -> int:
        """How many members the families of one batch's rows can have."""
        size, groups = self._settings.batch_size, 1 if self._plan.bucketed else len(self._sizes)
        if not self._plan.has_siblings or (groups == 1 and size % FAMILY == start % FAMILY == 0):
            return size
        return FAMILY * min(size, (size + groups * (2 * FAMILY - 2)) // FAMILY)

    def key_of(self, group: int, row: int, visit: int) -> RowKey:
        """The key of a visit to a row, with the siblings that training gives it then."""
        key, rows = row_key(row, epoch=visit, group=group), self._plan.groups[group].rows
        if self._sampled or self._plan.scaled:
            return self._first_visit(group, row, visit)
        if not self._plan.has_siblings:
            return key
        if (dataset := self._plan.groups[0].dataset).index.streams:  # only reading it tells where a row stands
            keys = self._streamed_families(Stream(dataset.rows), None, visit * len(rows))
            return next(iter(keys.filter(lambda each: each["row"] == row)))
        size, place = tf.constant(len(rows), tf.int64), np.searchsorted(rows, row) if self._plan.bucketed else row
        turn = permute(tf.constant(place, tf.int64), size, self._secret(key["visit"], key["group"]), True)
        return self._family(key["group"], visit * size + turn) | key

    def row(self, group: Any, place: tf.Tensor) -> tf.Tensor:
        """The row at a place among those of a group."""
        if not self._bucketed:
            return place
        return tf.cast(tf.gather(self._bucket_rows, tf.gather(self._firsts, group) + place), tf.int64)

    def check_sampler(self) -> None:
        """Run it on its first places, so that what it refuses, or gets wrong, shows at once."""
        for number, group in enumerate(self._plan.groups[: len(self._sizes)] if self._sampled else ()):
            places = tf.range(min(self._sizes[number], _KEYS_AT_ONCE), dtype=tf.int64)
            rows, count = self._sampled_rows(number, places, tf.zeros_like(places)), len(group.dataset.rows)
            if rows.shape != places.shape or np.min(rows) < 0 or np.max(rows) >= count:
                raise PluginError(f"`rows_at` must give each place a row from 0 to {count - 1}.", "sampler")

    def _first_visit(self, group: int, row: int, epoch: int) -> RowKey:
        size = self._sizes[group]
        taken = tf.range(epoch * size, (epoch + 1) * size, dtype=tf.int64)
        groups = tf.zeros_like(taken) + group
        if not len(found := np.flatnonzero(self._key(groups, taken, taken)["row"] == row)):
            raise ConfigError(f"leaves the row {row} out of epoch {epoch}.", "sampler")
        own = groups[found[0]], taken[found[0]]
        key = self._family(*own) if self._plan.has_siblings else self._key(*own, own[1])
        return key | {
            "epoch": tf.constant(epoch, tf.int64),
            "group": self._scale_at(own[1] + epoch * (self._epoch_rows - size)) if self._plan.scaled else own[0],
        }

    def _in_turn(self, positions: tf.Tensor) -> RowKey:
        """Each bucket ends with fillers of its own. Otherwise there are fillers after the last group only."""
        sizes, batch = self._sizes, self._settings.global_batch
        spans = sizes + -sizes % batch if self._plan.bucketed else sizes
        starts = np.cumsum(spans) - spans
        group = tf.math.count_nonzero(positions[..., None] >= starts[1:], -1)
        place, size = positions - tf.gather(starts, group), tf.gather(sizes, group)
        return row_key(tf.where(place < size, self.row(group, tf.minimum(place, size - 1)), -1), group=group)

    def _shuffled(self, positions: tf.Tensor) -> RowKey:
        turn, unit, period = positions // self._unit, self._unit, self._turns.sum()
        group, rank, _ = self._scheduled(turn % period)
        taken = (turn // period * tf.gather(self._turns, group) + rank) * unit + positions % unit
        return self._family(group, taken) if self._plan.has_siblings else self._key(group, taken, positions)

    def _scale_at(self, positions: tf.Tensor) -> tf.Tensor:
        """The number of the size that a batch has which starts at each position."""
        options, batch = self._settings.multi_scale, self._settings.global_batch
        if options.epochs:
            epoch = positions // self._epoch_rows
            return tf.math.count_nonzero(epoch[..., None] >= np.array(options.epochs, np.int64), -1) - 1
        drawn = scramble(scramble(positions // batch + stable_hash(self._settings.seed, "scale")))
        return tf.bitwise.right_shift(drawn, 32) % len(options.sizes)

    def _key(self, group: tf.Tensor, taken: tf.Tensor, position: tf.Tensor) -> RowKey:
        """Of the row that a group gives after `taken` others."""
        size = tf.gather(self._sizes, group)
        visit = taken // size
        if not self._sampled:
            row = self.row(group, permute(taken % size, size, self._secret(visit, group), False))
            return row_key(row, epoch=position // self._epoch_rows, visit=visit, group=group)
        row = tf.zeros_like(taken)
        for number, length in enumerate(self._sizes):
            row = tf.where(group == number, self._sampled_rows(number, taken % length, taken // length), row)
        # An epoch may hold a row several times, and each time it must get other draws.
        return row_key(row, epoch=position // self._epoch_rows, visit=taken, group=group)

    def _sampled_rows(self, number: int, places: tf.Tensor, epoch: tf.Tensor) -> tf.Tensor:
        group, secret = self._plan.groups[number], self._secret(epoch, number)
        assert group.visits and group.dataset.sampler
        own = Epoch(secret, group.visits, self._settings.global_batch, partial(self.row, number), self._plan.portable)
        with calling("sampler", group.dataset.sampler):
            return tf.cast(group.dataset.sampler.rows_at(places, own), tf.int64)

    def _family(self, group: tf.Tensor, taken: tf.Tensor) -> RowKey:
        """As `_key`, with its siblings."""
        family, groups = taken // FAMILY, group[..., None]
        members, unit, turns = (
            family[..., None] * FAMILY + np.arange(FAMILY),
            self._unit,
            tf.gather(self._turns, groups),
        )
        first = tf.gather(np.cumsum(self._turns) - self._turns, groups)
        turn = members // unit // turns * self._turns.sum() + self._scheduled(first + members // unit % turns)[2]
        keys = self._key(groups, members, turn * unit + members % unit)
        return with_siblings(keys, taken % FAMILY, family * len(self._sizes) + group)

    def _streamed_families(self, stream: Stream, start: int | None, position: Any) -> Dataset:
        """The keys from a position on: this shard's where step 0 is at `start`, or with None all of them."""
        settings, first = self._settings, position // FAMILY

        def keys(family: tf.Tensor, members: RowKey) -> Dataset:
            positions = family * FAMILY + np.arange(FAMILY)
            own = positions >= position
            if start is not None:
                own &= (positions - start) % settings.global_batch // settings.batch_size == settings.shard.index
            return Dataset.from_tensor_slices(tf.where(own)[:, 0]).map(
                lambda slot: with_siblings(members, slot, family)
            )

        rows = stream.endless(settings, first * FAMILY, self._epoch_rows)
        return rows.batch(FAMILY, drop_remainder=True).enumerate(first).flat_map(keys)

    def _scheduled(self, places: tf.Tensor) -> list[tf.Tensor]:
        return tf.unstack(tf.cast(tf.gather(self._schedule, places), tf.int64), axis=-1)

    def _secret(self, visit: tf.Tensor, group: Any) -> tf.Tensor:
        return scramble(scramble(visit + stable_hash(self._settings.seed, "order")) + group)


def _spread(turns: np.ndarray) -> np.ndarray:
    """One period of the schedule, with each group's turns evenly spaced: (group, its earlier turns).

    A third column is the reverse: the place in the period of each of the first group's turns, then the second's.
    """
    groups = np.repeat(np.arange(len(turns), dtype=np.int32), turns)
    ranks = np.concatenate([np.arange(count, dtype=np.int32) for count in turns])
    order = np.argsort((ranks + 0.5) / turns[groups], kind="stable")
    return np.stack([groups[order], ranks[order], np.argsort(order).astype(np.int32)], 1)

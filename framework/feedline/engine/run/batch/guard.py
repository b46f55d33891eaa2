"""Batches in which a row that fails is replaced.

A graph has no try/except, but a sub-dataset under `or_nothing` comes out empty when it fails. Each batch is
first tried whole, which costs next to nothing. Only if that fails is it made again with a guard around each row.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.base.tracing import called, traced
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.siblings import FAMILY, families, regrouped, sibling
from feedline.engine.run.batch.lean import flat_mapped, flat_mapped_on_demand, interleaved, mapped

Dataset: TypeAlias = tf.data.Dataset
Outputs = dict[str, Any]
_BATCHES_AT_ONCE = 4  # further threads work within a batch, so that memory does not grow with the cores


def dataset_options(for_trainers: bool = False) -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # Nothing here is left to tune or to fuse. Rewriting the graph delays the start, and tuning times every op.
    options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
    # A distribution strategy's iterator frees a dataset that was never rewritten while its thread still reads it.
    options.experimental_optimization.noop_elimination = for_trainers
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


class Guard(ABC):
    """A subclass says how a row is made, and what takes the place of one that fails."""

    reads_batches: bool
    """Whether `read_batch` has anything to do."""
    stages: int
    """How many functions run for all members of the rows' families, before the last one runs for the rows."""
    short_axes: bool
    """As `RowProgram.short_axes`, of all rows."""
    allows_python: bool

    @abstractmethod
    def twin(self) -> Guard:
        """One that does the same, with tensors that are made now."""

    @abstractmethod
    def read_batch(self, keys: RowKey) -> RowKey:
        """A batch's keys, carrying the records that are read in Python."""

    @abstractmethod
    def for_row(self, stage: int, key: RowKey, made: Any) -> Any:
        """As `RowFunction.for_row`, of one of the functions."""

    @abstractmethod
    def for_batch(self, stage: int, rows: Any, made: Any) -> Outputs:
        """As `RowFunction.for_batch`."""

    @abstractmethod
    def complete(self, batch: Outputs, keys: RowKey, threads: int, most: int | None) -> Outputs:
        """The last function's batch with its pictures, as `RowGraph.complete`."""

    @abstractmethod
    def filler(self, key: RowKey) -> Outputs:
        """A complete row that stands for nothing."""

    @abstractmethod
    def on_failure(self, failed: RowKey, keys: RowKey) -> Dataset:
        """A dataset whose first element takes a failed row's place. `keys` are those of its batch."""

    def ends_run(self, row: Outputs) -> Any:
        """Whether this row from `on_failure` makes the rest of its batch needless."""
        return False

    def batches(
        self, steps: Dataset, size: int, threads: int, most: int | None = None, first_alone: bool = False
    ) -> Dataset:
        """One batch for each element of `steps`, which holds `size` keys with those for fillers last.

        The families of a batch's rows have `most` members at most. For `first_alone`, see `interleaved`.
        """
        at_once = min(threads, _BATCHES_AT_ONCE)
        within = -(-threads // at_once)
        specs, at_hand = steps.element_spec, None if self.allows_python else self._careful(steps.element_spec)

        def step(keys: RowKey) -> Dataset:
            # A batch with fillers goes the careful way at once.
            whole = self._whole(keys, within, most or size).take(tf.cast(keys["row"][-1] >= 0, tf.int64))
            if at_hand:
                return _first_of(whole, keys, at_hand)
            # Most runs never need the careful way, and tracing it is an eighth of the time to the first batch.
            failed = Dataset.from_tensors(keys)
            later = flat_mapped_on_demand(failed, lambda: self.twin()._careful(specs), whole.element_spec)
            return whole.concatenate(later).take(1)

        return interleaved(steps, step, at_once, first_alone)

    def _careful(self, specs: Mapping[str, tf.TensorSpec]) -> Callable[[RowKey], Dataset]:
        """From keys of these specs to their batch, with a guard around each row."""
        size = specs["row"].shape[0]
        single = {name: tf.TensorSpec(spec.shape[1:], spec.dtype) for name, spec in specs.items()}
        self._attempt = traced(self._single, single)

        def carefully(keys: RowKey) -> Dataset:
            def mended(key: RowKey) -> Dataset:
                return _first_of(self.attempt(key), key, lambda bad: self.on_failure(bad, keys))

            def failed(key: RowKey) -> Dataset:
                if "siblings" in key:
                    return flat_mapped(self._with_sound_siblings(key), mended)
                return self.on_failure(key, keys)

            def repeated(row: Outputs) -> Dataset:
                return Dataset.from_tensors(row).repeat(tf.where(self.ends_run(row), np.int64(size), np.int64(1)))

            each, real = Dataset.from_tensor_slices(keys), tf.math.count_nonzero(keys["row"] >= 0)
            rows = flat_mapped(each.take(real), lambda key: _first_of(self.attempt(key), key, failed))
            rows = rows.flat_map(repeated).concatenate(each.skip(real).map(self.filler))
            return rows.batch(size, drop_remainder=True)

        return carefully

    def attempt(self, key: RowKey) -> Dataset:
        """The key's row, or nothing if it cannot be made."""
        return tf.data.experimental.from_variant(called(self._attempt, key), self._row_spec)

    def _single(self, key: RowKey) -> tf.Tensor:
        batch = self._whole({name: value[None] for name, value in key.items()}, 1, None)
        # `unbatch` crashes TensorFlow 2.15 on an empty tensor.
        row = batch.map(lambda rows: tf.nest.map_structure(lambda tensor: tensor[0], rows))
        self._row_spec = row.element_spec
        return tf.data.experimental.to_variant(row)

    def _with_sound_siblings(self, key: RowKey) -> Dataset:
        """The key, with another sibling in the place of each that cannot be made when it is mixed with itself."""

        def if_sound(slot: tf.Tensor) -> Dataset:
            alone = regrouped(sibling(key, slot), tf.fill([FAMILY], slot))
            return self.attempt(key | alone).map(lambda _: slot)

        def mended(sound: tf.Tensor) -> RowKey:
            slots = tf.range(FAMILY, dtype=tf.int64)
            others = tf.gather(sound, slots % tf.maximum(tf.size(sound, tf.int64) - 1, 1))
            return regrouped(key, tf.where(tf.reduce_any(slots[:, None] == sound, 1), slots, others))

        sound = flat_mapped(Dataset.range(FAMILY), if_sound).concatenate(Dataset.from_tensors(key["slot"]))
        return sound.batch(FAMILY + 1).map(mended)

    def _whole(self, keys: RowKey, threads: int, most: int | None) -> Dataset:
        """The batch of these keys, or nothing if any of it fails."""
        size = keys["row"].shape[0]
        members, own = families(keys) if self.stages else (keys, keys)

        def run(stage: int, before: Outputs) -> Dataset:
            last = stage == self.stages
            count = size if last or most == size else tf.size(members["row"], tf.int64)

            def stacked(rows: Any) -> Outputs:
                batch = dict(self.for_batch(stage, rows, before["made"]))
                for each in tf.nest.flatten({**batch, "made": ()}) if isinstance(count, int) else ():
                    each.set_shape([count, *each.shape[1:]])
                batch["values"] = *before["values"], *batch.get("values", ())
                return self.complete(batch, keys, threads, most) if last else batch

            given = own if last else members
            unread = {name: value for name, value in given.items() if name != "serialized"}
            each = Dataset.from_tensor_slices(unread) if stage else self._read(given)
            rows = mapped(each, lambda key: self.for_row(stage, key, before["made"]), threads, self.short_axes)
            return mapped(rows.batch(count, drop_remainder=True), stacked)

        batches = run(0, {"made": (), "values": ()})
        for stage in range(self.stages):
            batches = flat_mapped(batches, functools.partial(run, stage + 1))
        return or_nothing(batches)

    def _read(self, keys: RowKey) -> Dataset:
        if self.reads_batches:  # in a dataset of its own, since `interleave` makes each batch's dataset under a lock
            return mapped(Dataset.from_tensors(keys), self.read_batch).flat_map(Dataset.from_tensor_slices)
        return Dataset.from_tensor_slices(keys)


def or_nothing(dataset: Dataset) -> Dataset:
    """Its one element, or none if making that fails.

    `ignore_errors` would let "cancelled" through, which TensorFlow may report in place of the real error where one
    branch fails while another starts. `window` drops any error along with a window that is not full. So an element
    comes twice, which fills the window, and an error once.
    """
    once = Dataset.zip((Dataset.range(1), dataset))  # unlike `take`, this counts an error too
    twice = flat_mapped(once, lambda pair: Dataset.from_tensors(pair[1]).repeat(2))
    return twice.window(2, drop_remainder=True).flat_map(Dataset.zip).take(1)


def _first_of(first: Dataset, value: Any, second: Callable[[Any], Dataset]) -> Dataset:
    """`flat_map` puts off building the second dataset until it is needed."""
    return first.concatenate(flat_mapped(Dataset.from_tensors(value), second)).take(1)

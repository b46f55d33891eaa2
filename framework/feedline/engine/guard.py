"""Batches in which a bad record is named or replaced.

A graph has no try/except, but a sub-dataset under `ignore_errors` comes out empty when it fails. Each batch is
first tried whole, which costs next to nothing. Only if that fails is it made again with a guard around each row.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.engine.rows import Ticket

Dataset: TypeAlias = tf.data.Dataset
_MARK = "Feedline: "
_BATCHES_AT_ONCE = 4  # further threads work within a batch, so that memory does not grow with the cores


def thread_count(settings: Settings) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return settings.threads or cores or 1


def dataset_options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # Nothing here is left to tune or to fuse. Rewriting the graph delays the start, and tuning times every op.
    options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


def guarded_batches(
    steps: Dataset,
    size: int,
    make: Callable[[Ticket], Any],
    filler: Callable[[Ticket], Any],
    on_failure: Callable[[Ticket, Ticket], Dataset],
    threads: int,
    complete: Callable[[Any, int], Any] = lambda batch, threads: batch,
) -> Dataset:
    """One batch for each element of `steps`, which holds `size` tickets with those for fillers last.

    `make` drafts a row, and `complete` turns a batch of drafts into a batch of rows, on so many threads.
    `on_failure(ticket, tickets)` gives a dataset whose first element takes a failed row's place.
    """
    at_once = min(threads, _BATCHES_AT_ONCE)
    within = -(-threads // at_once)

    def carefully(tickets: Ticket) -> Dataset:
        def row(ticket: Ticket) -> Dataset:
            made = attempt(Dataset.from_tensors(ticket), make, complete)
            return _first_of(made, ticket, lambda failed: on_failure(failed, tickets))

        each, real = Dataset.from_tensor_slices(tickets), tf.math.count_nonzero(tickets["row"] >= 0)
        return each.take(real).flat_map(row).concatenate(each.skip(real).map(filler)).batch(size, drop_remainder=True)

    def step(tickets: Ticket) -> Dataset:
        # A batch with fillers goes the careful way at once.
        each = Dataset.from_tensor_slices(tickets).take(tf.where(tickets["row"][-1] >= 0, np.int64(size), np.int64(0)))
        return _first_of(_whole(each, size, make, complete, within), tickets, carefully)

    if threads == 1:
        return steps.flat_map(step)
    return steps.interleave(step, cycle_length=at_once, num_parallel_calls=at_once, deterministic=True)


def attempt(tickets: Dataset, make: Callable[[Ticket], Any], complete: Callable[[Any, int], Any]) -> Dataset:
    """The rows that can be made. `tickets` must be finite."""

    def only_row(batch: Any, threads: int) -> Any:
        """`unbatch` crashes TensorFlow 2.15 on an empty tensor."""
        return tf.nest.map_structure(lambda tensor: tensor[0], complete(batch, threads))

    return _whole(tickets, 1, make, only_row, 1)


def _whole(
    tickets: Dataset, size: int, make: Callable[[Ticket], Any], complete: Callable[[Any, int], Any], threads: int
) -> Dataset:
    """The full batches in which no row fails."""
    # In a tuple of one, since `map` would spread a row that is a tuple over several arguments.
    drafts = tickets.map(lambda ticket: (make(ticket),), threads if threads > 1 else None)
    return drafts.batch(size, drop_remainder=True).map(lambda batch: complete(batch, threads)).ignore_errors()


def fail_with(message: tf.Tensor) -> None:
    """Raise InvalidArgumentError in the graph, unless the message is empty."""
    # An Assert would escape every accent and quote. This op repeats what it cannot convert as it is.
    number = tf.strings.to_number(tf.where(message == "", "0", "\n" + _MARK + message + "\n"))
    tf.raw_ops.Assert(condition=number == 0, data=[number])


def failure_in(error: tf.errors.OpError) -> str | None:
    """The message of `fail_with`, out of all that TensorFlow wraps around it."""
    return error.message.partition(f"\n{_MARK}")[2].partition("\n")[0] or None


def _first_of(first: Dataset, value: Any, second: Callable[[Any], Dataset]) -> Dataset:
    """`flat_map` puts off building the second dataset until it is needed."""
    return first.concatenate(Dataset.from_tensors(value).flat_map(second)).take(1)

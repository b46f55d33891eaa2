"""Batches in which a bad record is named or replaced.

A graph has no try/except, but a sub-dataset under `ignore_errors` comes out empty when it fails. Each batch is
first tried whole, which costs next to nothing. Only if that fails is it made again with a guard around each row.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from feedline.config.settings import Settings
from feedline.engine.rows import Ticket

Dataset: TypeAlias = tf.data.Dataset
_MARK = "Feedline: "
_BATCHES_AT_ONCE = 4  # further threads work within a batch, so that memory does not grow with the cores


def thread_count(settings: Settings) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return settings.threads or cores or 1


def guarded_batches(
    steps: Dataset,
    size: int,
    make: Callable[[Ticket], Any],
    filler: Callable[[Ticket], Any],
    on_failure: Callable[[Ticket, Ticket], Dataset],
    threads: int,
) -> Dataset:
    """One batch for each element of `steps`, which holds `size` tickets with those for fillers last.

    `on_failure(ticket, tickets)` gives a dataset whose first element takes a failed row's place.
    """
    at_once = min(threads, _BATCHES_AT_ONCE)
    within = -(-threads // at_once)

    def batch(tickets: Ticket, rows: Callable[[Dataset], Dataset]) -> Dataset:
        real = tf.math.count_nonzero(tickets["row"] >= 0)
        each = Dataset.from_tensor_slices(tickets)
        return rows(each.take(real)).concatenate(each.skip(real).map(filler)).batch(size, drop_remainder=True)

    def carefully(tickets: Ticket) -> Dataset:
        def row(ticket: Ticket) -> Dataset:
            return _first_of(attempt(Dataset.from_tensors(ticket), make), ticket, lambda t: on_failure(t, tickets))

        return batch(tickets, lambda each: each.flat_map(row))

    def step(tickets: Ticket) -> Dataset:
        whole = batch(tickets, lambda each: each.map(make, within if within > 1 else None, deterministic=None))
        return _first_of(whole.ignore_errors(), tickets, carefully)

    if threads == 1:
        return steps.flat_map(step)
    return steps.interleave(step, cycle_length=at_once, num_parallel_calls=at_once, deterministic=True)


def attempt(tickets: Dataset, make: Callable[[Ticket], Any]) -> Dataset:
    """The rows that can be made. `tickets` must be finite."""
    return tickets.map(make).ignore_errors()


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

"""Keras on JAX, under a distribution over several devices or processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras


def distribution() -> Any:
    """None without one, and on Keras's other backends."""
    return keras.distribution.distribution() if keras.backend.backend() == "jax" else None


@contextmanager
def sharded_already() -> Iterator[None]:
    """Keras would divide the rows among the processes once more."""
    if (current := distribution()) is None:
        yield
        return
    before, current.auto_shard_dataset = current.auto_shard_dataset, False
    try:
        yield
    finally:
        current.auto_shard_dataset = before


@contextmanager
def dividing_only(divides: Callable[[int], bool]) -> Iterator[None]:
    """A batch of any other number of rows goes to all devices whole, where it counts once."""
    current = distribution()
    divided = current.get_data_layout

    def layout(shape: Any) -> Any:
        whole = keras.distribution.TensorLayout([None] * len(shape), current.device_mesh)
        return divided(shape) if divides(shape[0]) else whole

    current.get_data_layout = layout
    try:
        yield
    finally:
        del current.get_data_layout

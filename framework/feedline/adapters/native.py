"""Batches as the arrays of another framework."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.run.faults import raising_faults
from feedline.pipeline import Pipeline, on_host

Arrays = dict[str, Any]


def native_batches(
    pipe: Pipeline, start_step: int | None, place: Callable[[str, np.ndarray], Any]
) -> Iterator[tuple[Arrays, Arrays]]:
    """`place` starts an array's copy to the device, up to `prefetch.batches` batches ahead. Text stays in NumPy."""

    def placed(side: Arrays) -> Arrays:
        return {name: x.numpy() if x.dtype == tf.string else place(name, np.asarray(x)) for name, x in side.items()}

    ahead: deque[tuple[Arrays, Arrays]] = deque()
    with raising_faults():
        for features, labels in on_host(pipe).dataset(start_step):
            ahead.append((placed(features), placed(labels)))
            if len(ahead) > pipe.settings.prefetch.batches:
                yield ahead.popleft()
    yield from ahead

"""Batches as the arrays of another framework."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.engine.run.faults import raising_faults
from feedline.pipeline import Pipeline, on_host

Arrays = dict[str, Any]
Sent = TypeVar("Sent")


def native_batches(
    pipe: Pipeline, start_step: int | None, send: Callable[[Arrays, Arrays], Sent], then: Any = None
) -> Iterator[Sent]:
    """`send` starts a batch's copy to the device, up to `prefetch.batches` batches ahead."""
    ahead: deque[Sent] = deque()
    with raising_faults():
        for batch in on_host(pipe).dataset(start_step, then=then):
            ahead.append(send(*map(in_numpy, batch)))
            if len(ahead) > pipe.settings.prefetch.batches:
                yield ahead.popleft()
    yield from ahead


def in_numpy(tensors: Arrays) -> Arrays:
    """Without a copy, so the arrays cannot be written."""
    return {name: each.numpy() if each.dtype == tf.string else np.asarray(each) for name, each in tensors.items()}

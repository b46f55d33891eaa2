"""Memory for rendered pixels."""

from __future__ import annotations

import functools
import math
import weakref
from collections import deque

import numpy as np

_ALIGNMENT = 64  # lets TensorFlow take an array over instead of copying it
_SIZES, _SPARES = 4, 4  # how many sizes are kept, and how many buffers of each


def new_buffer(*shape: int) -> np.ndarray:
    buffer = np.empty(math.prod(shape) + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, np.uint8, buffer, -buffer.ctypes.data % _ALIGNMENT)


def recycled_buffer(*shape: int) -> np.ndarray:
    """A buffer in the memory of one that nothing uses any more. The system clears fresh pages, which takes time."""
    size = math.prod(shape)
    spares = _spares(size)
    try:
        memory = spares.pop()
    except IndexError:
        memory = new_buffer(size).data
    lease = np.frombuffer(memory, np.uint8)  # the base of every view and tensor that is made of the buffer
    weakref.finalize(lease, spares.append, memory)
    return lease.reshape(shape)


@functools.lru_cache(_SIZES)
def _spares(size: int) -> deque[memoryview]:
    return deque(maxlen=_SPARES)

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
    return _aligned(np.empty(math.prod(shape) + _ALIGNMENT, np.uint8), shape)


def recycled_buffer(*shape: int) -> np.ndarray:
    """A buffer in the memory of one that nothing uses any more. The system clears fresh pages, which takes time."""
    size = math.prod(shape) + _ALIGNMENT
    spares = _spares(size)
    try:
        memory = spares.pop()
    except IndexError:
        memory = np.empty(size, np.uint8).data
    lease = np.frombuffer(memory, np.uint8)  # the base of every view and tensor that is made of the buffer
    weakref.finalize(lease, spares.append, memory)
    return _aligned(lease, shape)


@functools.lru_cache(_SIZES)
def _spares(size: int) -> deque[memoryview]:
    return deque(maxlen=_SPARES)


def _aligned(buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, np.uint8, buffer, -buffer.ctypes.data % _ALIGNMENT)

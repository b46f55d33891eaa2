"""Keeping Python's garbage collector out of work that makes objects by the hundred thousand and frees few."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 200_000  # between two collections


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For imports and tracing. Each full collection would go through all of TensorFlow's modules."""
    usual = gc.get_threshold()[0]
    if not 0 < usual < _OBJECTS:  # the user's choice, or that of a block around this one
        yield
        return
    gc.set_threshold(_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(usual)

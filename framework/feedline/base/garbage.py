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


@contextmanager
def not_collecting() -> Iterator[None]:
    """For importers, which make objects by the million, and no cycles."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def collect_rarely_from_now_on() -> None:
    """For a process that does little else than trace."""
    gc.freeze()
    gc.set_threshold(_OBJECTS)

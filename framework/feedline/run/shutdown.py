"""Stopping the datasets' threads before Python does."""

from __future__ import annotations

import atexit
import functools
import gc


@functools.cache
def stop_iterators_at_exit() -> None:
    """A prefetch thread that calls into Python while the interpreter shuts down aborts the process."""
    atexit.register(_stop_iterators)


def _stop_iterators() -> None:
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if str(kind.__module__).startswith("tensorflow.python.data")}
    for found in objects:
        if type(found) in kinds and type(found).__name__.startswith("Owned"):
            vars(found).clear()  # releasing an iterator's handle joins its threads

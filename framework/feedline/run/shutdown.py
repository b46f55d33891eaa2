"""Stopping the datasets' threads before Python does."""

from __future__ import annotations

import atexit
import functools
import gc
import traceback
import weakref
from types import TracebackType
from typing import Any

import tensorflow as tf

_OURS: weakref.WeakSet[tf.data.Dataset] = weakref.WeakSet()


def stop_at_exit(dataset: tf.data.Dataset) -> None:
    """A prefetch thread that calls into Python while the interpreter shuts down aborts the process."""
    _OURS.add(dataset)
    _register()


@functools.cache
def _register() -> None:
    atexit.register(stop_iterators)


def stop_iterators() -> None:
    """TensorFlow keeps no list of iterators and has no call to close one, so this relies on its private names."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if str(kind.__module__).startswith("tensorflow.python.data")}
    for found in objects:
        if (
            type(found) in kinds
            and type(found).__name__.startswith("Owned")
            and _may_be_ours(vars(found).get("_dataset"))
        ):
            vars(found).clear()  # releasing an iterator's handle joins its threads
        elif type(found) is TracebackType and found.tb_frame.f_globals.get("__name__", "").startswith("tensorflow."):
            traceback.clear_frames(found)  # those of a failed `next` hold the handle too


def _may_be_ours(dataset: Any) -> bool:
    """A distribution strategy's iterator, or its copy of a dataset, no longer tells where it came from."""
    if dataset is None or dataset in _OURS or type(dataset).__name__ == "_RemoteDataset":
        return True
    return any(map(_may_be_ours, dataset._inputs()))

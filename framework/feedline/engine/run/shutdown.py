"""Stopping the datasets' threads before Python does."""

from __future__ import annotations

import atexit
import functools
import weakref

import tensorflow as tf

from feedline.base.internals import close_iterators

_OURS: weakref.WeakSet[tf.data.Dataset] = weakref.WeakSet()


def stop_at_exit(dataset: tf.data.Dataset) -> None:
    """A prefetch thread that calls into Python while the interpreter shuts down aborts the process."""
    _OURS.add(dataset)
    _register()


@functools.cache
def _register() -> None:
    atexit.register(stop_iterators)


def stop_iterators() -> None:
    close_iterators(_OURS.__contains__)

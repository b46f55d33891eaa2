"""Noticing that a file changes while its records are read."""

from __future__ import annotations

import time

import numpy as np
import tensorflow as tf

from feedline.errors import DataError
from feedline.plan.plan import Plan
from feedline.run.faults import fault_text
from feedline.sources.files import is_local
from feedline.tensors import in_python

_REMOTE_SECONDS = 5  # between two looks at a remote file, each of which is a request


def changed_file(plan: Plan, records: tf.Tensor) -> tf.Tensor:
    """The text for `fail_with` if a file of a finished batch has changed. No op can tell, so it takes Python."""
    looked: dict[str, float] = {}

    def change(numbers: np.ndarray) -> list[bytes]:
        now = time.monotonic()
        for file in (files[number] for number in numbers.tolist() if number >= 0):
            if is_local(path := file.source.path) or now > looked.get(path, -_REMOTE_SECONDS) + _REMOTE_SECONDS:
                looked[path] = now
                try:
                    file.require_unchanged()
                except DataError as error:
                    return [fault_text(error)]
        return [b""]

    if not plan.allows_python:
        return tf.constant("")
    files = [file for dataset in plan.datasets for file in dataset.index.files]
    starts = np.concatenate([dataset.first_record + dataset.index.starts[:-1] for dataset in plan.datasets])
    numbers = tf.searchsorted(starts.astype(np.int64), records, "right") - 1  # -1 for a filler
    return in_python(change, [tf.unique(numbers).y], [tf.string], [[]])[0]

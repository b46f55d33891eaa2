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

    def change(records: np.ndarray) -> bytes:
        now = time.monotonic()
        for dataset in datasets:
            index, own = dataset.index, records - dataset.first_record
            for file in set(index.file_of(own[(own >= 0) & (own < len(index))]).tolist()):
                path = index.files[file].source.path
                if is_local(path) or now > looked.get(path, -_REMOTE_SECONDS) + _REMOTE_SECONDS:
                    looked[path] = now
                    try:
                        index.files[file].require_unchanged()
                    except DataError as error:
                        return fault_text(error)
        return b""

    datasets = plan.datasets
    return in_python(change, [records], tf.string, []) if plan.allows_python else tf.constant("")

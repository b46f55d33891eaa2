"""Noticing that a file changes while its records are read."""

from __future__ import annotations

import time

import numpy as np
import tensorflow as tf

from feedline.base.tensors import OWN_PYTHON
from feedline.data.finding.files import is_local
from feedline.engine.plan.plan import Plan
from feedline.engine.run.faults import fault_text, throw
from feedline.errors import DataError

_REMOTE_SECONDS = 5  # between two looks at a remote file, each of which is a request


def require_unchanged(plan: Plan, records: tf.Tensor) -> list[tf.Operation]:
    """End the run if a file of a finished batch has changed. No op can tell, so it takes Python."""
    files = [file for dataset in plan.datasets for file in dataset.index.files]
    if not (plan.allows_python and any(file.may_change for file in files)):
        return []
    starts = np.concatenate([dataset.first_record + dataset.index.starts[:-1] for dataset in plan.datasets])
    next_looks = {file: 0.0 for file in files if not is_local(file.source.path)}

    def look(numbers: np.ndarray) -> list[object]:
        for file in [files[number] for number in numbers.tolist() if number >= 0]:
            if file in next_looks:
                if time.monotonic() < next_looks[file]:
                    continue
                next_looks[file] = time.monotonic() + _REMOTE_SECONDS
            try:
                file.require_unchanged()
            except DataError as error:
                throw(fault_text(error))
        return []  # TensorFlow holds the GIL longer to take a result over than this function does

    numbers = tf.searchsorted(starts.astype(np.int64), records, "right") - 1  # -1 for a filler
    return [tf.numpy_function(look, [tf.unique(numbers).y], [], name=OWN_PYTHON)]

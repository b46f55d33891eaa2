"""Generated records, for a config that names no files."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from feedline.base.cache import cache_folder, whole_file
from feedline.plugin.kinds import Format

_WRITTEN: dict[tuple[type, str, int], Path] = {}


def demo_file(format: Format, count: int) -> str:
    """A file of the format's sample records. It is named by its contents, so it is never stale."""
    key = (type(format), repr(format), count)
    if key not in _WRITTEN or not _WRITTEN[key].exists():
        _WRITTEN[key] = _write(format.name, list(format.samples(count, np.random.default_rng(0))))
    return os.fspath(_WRITTEN[key])


def _write(name: str, records: Sequence[bytes]) -> Path:
    path = cache_folder() / "demo" / f"{name}-{hashlib.sha256(b''.join(records)).hexdigest()[:16]}.tfrecord"
    if not path.exists():
        with whole_file(path) as partial, tf.io.TFRecordWriter(os.fspath(partial)) as writer:
            for record in records:
                writer.write(record)
    return path

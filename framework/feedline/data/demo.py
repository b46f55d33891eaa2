"""Generated records, for a config that names no files."""

from __future__ import annotations

import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from feedline.data.cache import cache_folder, whole_file
from feedline.plugin.kinds import Format

_WRITTEN: dict[tuple[type, str, int], Path] = {}


def demo_file(format: Format, count: int) -> str:
    """A file of the format's sample records. It is named by its contents, so it is never stale."""
    key = (type(format), repr(format), count)
    if key not in _WRITTEN or not _WRITTEN[key].exists():
        records = list(format.samples(count, np.random.default_rng(0)))
        name = f"{format.name}-{hashlib.sha256(b''.join(records)).hexdigest()[:16]}.tfrecord"
        try:
            _WRITTEN[key] = _write(records, cache_folder() / "demo" / name)
        except (OSError, tf.errors.OpError):
            _WRITTEN[key] = _write(records, Path(tempfile.mkdtemp(prefix="feedline-")) / name)
    return os.fspath(_WRITTEN[key])


def _write(records: list[bytes], path: Path) -> Path:
    if not path.exists():
        with whole_file(path) as draft, tf.io.TFRecordWriter(os.fspath(draft)) as writer:
            for record in records:
                writer.write(record)
    return path

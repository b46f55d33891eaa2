"""A checksum of each record, by which a graph without Python notices that a file has changed.

No op tells a file's size or time. None computes the CRC that a TFRecord file stores, or reaches it without reading all
that lies before it. So the files are read once, for a hash that an op does compute.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np
import tensorflow as tf

from feedline.base.cache import load_arrays, save_arrays
from feedline.base.terminal import progress
from feedline.data.ops import scanner
from feedline.data.storage.index import UNREAD, Index
from feedline.errors import RecordError

_NONE = -1  # of a record that could not be read. No record has it.
_AT_ONCE = 1024


def checksum_of(serialized: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.to_hash_bucket_fast(serialized, 2**31 - 1), tf.int32)


def with_checksums(index: Index) -> Index:
    """They are cached by a file's fingerprint, so a moved or touched file is not read again. Copies need none."""
    if all(file.source.path != file.name for file in index.files):
        return index
    keys = [("checksums", file.source.name, file.fingerprint, index.record_bytes) for file in index.files]
    known = {number: arrays["checksums"] for number, key in enumerate(keys) if (arrays := load_arrays(key))}
    scanned = _scanned(index, [number for number in range(len(keys)) if number not in known])
    for number, checksums in (known | scanned).items():
        if (found := _read_singly(index, number, checksums)) or number in scanned:
            index.files[number].require_unchanged()
            (checksums := np.array(checksums))[list(found)] = list(found.values())
            known[number] = save_arrays(keys[number], {"checksums": checksums})["checksums"]
    return replace(index, checksums=np.concatenate([known[number] for number in range(len(keys))]))


@tf.autograph.experimental.do_not_convert
def _scanned(index: Index, files: list[int]) -> dict[int, np.ndarray]:
    if not files:
        return {}
    records, counts = tf.data.Dataset.from_tensor_slices(np.array(files, np.int64)), np.diff(index.starts)[files]
    checksums = records.flat_map(scanner(index)).map(lambda each: tf.where(each == UNREAD, _NONE, checksum_of(each)))
    batches = [np.zeros(0, np.int32)]
    with progress("Checksums", int(counts.sum())) as bar:
        for batch in checksums.batch(_AT_ONCE).as_numpy_iterator():
            batches.append(batch)
            bar.advance(len(batch))
    return dict(zip(files, np.split(np.concatenate(batches), counts.cumsum()[:-1]), strict=True))


def _read_singly(index: Index, file: int, checksums: np.ndarray) -> dict[int, int]:
    """A scan gives up a file at its first damaged record. A read that failed may also work the next time."""
    found = {}
    for number in () if index.files[file].source.compression else np.flatnonzero(checksums == _NONE).tolist():
        with contextlib.suppress(RecordError):
            found[number] = int(checksum_of(index.read(int(index.starts[file]) + number)))
    return found

"""Reading an index's records inside a graph: by the source's own ops, or by calls into Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.base.tensors import in_python
from feedline.data.storage.index import UNREAD, Index
from feedline.errors import RecordError

Dataset: TypeAlias = tf.data.Dataset


def read_many(index: Index, records: tf.Tensor) -> tf.Tensor:
    """Records of any shape, in one call into Python. One that is bad, or has the number -1, comes as UNREAD."""

    def read(record: int) -> bytes:
        try:
            return index.read(record) if record >= 0 else UNREAD
        except RecordError:  # the row then fails, and its diagnosis reads the record again
            return UNREAD

    return _for_each(read, records)


def read_one(index: Index, record: tf.Tensor, path: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    """Fails on a bad record."""
    if index.has_ops:
        return index.source.read_op(path, offset)
    return require_read(read_many(index, record))


def is_unread(serialized: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(serialized, 0, len(UNREAD) + 1) == UNREAD  # comparing all of it would copy it


def require_read(serialized: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=~is_unread(serialized), data=["a record is bad"])]):
        return tf.identity(serialized)


def scanner(index: Index) -> Callable[[tf.Tensor], Dataset]:
    """From a file's number to its records in order. Those from the first one that fails on come as UNREAD."""
    counts, limit = np.diff(index.starts), index.record_bytes
    if not index.has_ops:

        def scan(file: int) -> Iterable[bytes]:
            return (each if len(each) <= limit else UNREAD for each in index.files[file].scan(limit))

        def reader(file: tf.Tensor) -> Dataset:
            return Dataset.from_generator(scan, args=(file,), output_signature=tf.TensorSpec([], tf.string))
    else:
        paths = tf.constant([file.source.path for file in index.files])
        compression = tf.constant([file.source.compression for file in index.files])

        def reader(file: tf.Tensor) -> Dataset:
            return index.source.scan_op(paths[file], compression[file])

    # The reader stops before a file's first known fault, so that an oversized record is never allocated.
    faults = np.array([*sorted(index.faults), len(index)])
    sound = np.minimum(faults[np.searchsorted(faults, index.starts[:-1])] - index.starts[:-1], counts)

    def records(file: tf.Tensor) -> Dataset:
        # `ignore_errors` would try a lost file for ever. The range advances with each error too, and so ends that.
        read = Dataset.zip(Dataset.range(tf.gather(sound, file)), reader(file)).ignore_errors()
        unread = Dataset.from_tensors(UNREAD).repeat()
        return read.map(lambda _, record: record).concatenate(unread).take(tf.gather(counts, file))

    return records


def places(index: Index, records: tf.Tensor) -> tf.Tensor:
    """The text `FILE, record NUMBER` for each of a vector of records."""
    if not index.has_ops:
        return _for_each(lambda record: "{}, record {}".format(*index.locate(record)).encode(errors="replace"), records)
    files = tf.searchsorted(index.starts, records, "right") - 1
    numbers = tf.as_string(records - tf.gather(index.starts, files))
    return tf.gather([file.name for file in index.files], files) + ", record " + numbers


def _for_each(function: Callable[[int], bytes], records: tf.Tensor) -> tf.Tensor:
    def each(numbers: Any) -> np.ndarray:
        return np.array(list(map(function, np.ravel(numbers).tolist())), object).reshape(np.shape(numbers))

    return in_python(each, [records], tf.string, records.shape)

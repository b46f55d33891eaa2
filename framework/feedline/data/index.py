"""The index: the place of every record in a set of files."""

from __future__ import annotations

import functools
import hashlib
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.data import framing
from feedline.data.cache import cached_arrays
from feedline.errors import DataError, RecordError
from feedline.terminal import progress

log = logging.getLogger("feedline")
NOWHERE = 2**62  # the offset of a record that must not be read


@dataclass(frozen=True, eq=False)
class Index:
    """Records are numbered through the files in their sorted order; `starts` holds each file's first number.

    A record in `faults` is known to be bad. Whatever follows damage that cannot be passed counts as one such.
    """

    files: list[str]
    compression: list[str]
    starts: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    faults: dict[int, str]
    fingerprints: list[str]
    layouts: list[str]  # of each file's first record

    @staticmethod
    def of(files: list[str], record_bytes: int) -> Index:
        scans = _scan_all(files)
        lengths, faults, starts = [], {}, [0]
        for scan in scans:
            damage = str(scan["damage"])
            lengths.append(np.append(scan["lengths"], 0) if damage else scan["lengths"])
            starts.append(starts[-1] + len(lengths[-1]))
            if damage:
                faults[starts[-1] - 1] = f"{damage}. Copy or write the file again."
        empty = [path for path, each in zip(files, lengths, strict=True) if not len(each)]
        if len(empty) == len(files):
            raise DataError(f"there are no records in {', '.join(files[:5])}. Was their conversion cut short?")
        for path in empty:
            log.warning(f"{path} holds no records.")
        sizes, offsets = np.concatenate(lengths), np.concatenate([framing.offsets(each) for each in lengths])
        for record in np.flatnonzero(sizes > record_bytes).tolist():
            faults[record] = f"it has {sizes[record]} bytes, above `limits.record_bytes` ({record_bytes})."
        offsets[list(faults)] = NOWHERE
        return Index(
            files,
            [str(scan["compression"]) for scan in scans],
            np.array(starts),
            offsets,
            sizes,
            faults,
            [
                hashlib.sha256(scan["lengths"].tobytes() + scan["checksums"].tobytes()).hexdigest()[:16]
                for scan in scans
            ],
            [str(scan["layout"]) for scan in scans],
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def file_of(self, record: Any) -> Any:
        return np.searchsorted(self.starts, record, "right") - 1

    def locate(self, record: int) -> tuple[str, int]:
        """A record's file, and its number there."""
        file = self.file_of(record)
        return self.files[file], int(record - self.starts[file])

    def fault(self, record: int, problem: str) -> RecordError:
        file, index = self.locate(record)
        return RecordError(problem, file=file, index=index)

    def read(self, record: int) -> bytes:
        """One record's bytes."""
        if record in self.faults:
            raise self.fault(record, self.faults[record])
        path, number = self.locate(record)
        compression = self.compression[self.file_of(record)]
        try:
            if compression and any(record - number <= other < record for other in self.faults):
                raise self.fault(record, "it follows a record above `limits.record_bytes` in a compressed file.")
            if compression:
                return next(iter(tf.data.TFRecordDataset(path, compression).skip(number))).numpy()
            return read_at(path, self.offsets[record]).numpy()
        except (tf.errors.OpError, StopIteration) as error:
            reason = getattr(error, "message", "the file ends").rpartition("}} ")[2].partition(" [Op:")[0].strip()
            raise self.fault(record, f"it is damaged on disk ({reason}). Copy or write the file again.") from None


def read_at(path: Any, offset: Any) -> tf.Tensor:
    """The record that starts at a byte offset, with its checksum verified."""
    reader = tf.raw_ops.TFRecordDatasetV2(filenames=path, compression_type="", buffer_size=0, byte_offsets=offset)
    types = {"output_types": [tf.string], "output_shapes": [[]]}
    first = tf.raw_ops.TakeDataset(input_dataset=reader, count=1, **types)
    return tf.raw_ops.DatasetToSingleElement(dataset=first, **types)[0]


def _scan_all(files: list[str]) -> list[dict[str, np.ndarray]]:
    scans, path = [], ""
    try:
        sizes = [tf.io.gfile.stat(path := each).length for each in files]
        with progress("Indexing", sum(sizes)) as bar:
            for number, path in enumerate(files):
                scans.append(cached_arrays(framing.identity(path), functools.partial(framing.scan, path, bar.advance)))
                bar.update(sum(sizes[: number + 1]))
    except (OSError, tf.errors.OpError) as error:
        raise DataError(f"{path} cannot be read: {error}") from None
    return scans

"""The index: every record of a dataset by number, across its files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.config.settings import Limits
from feedline.data.finding.files import stamp_of
from feedline.data.finding.splits import Split
from feedline.data.protos import oversized, serialize_row
from feedline.data.schema.schema import Schema
from feedline.data.source import Source, has_ops
from feedline.data.storage.copies import read_packed
from feedline.errors import DataError, Error, RecordError

UNREAD = b"\xff"
"""Stands in for a record that could not be read. No Example has these bytes."""


@dataclass(frozen=True, eq=False)
class IndexedFile:
    """A source that has its index, and what the engine has learnt about it."""

    source: Source
    name: str  # the path that the user knows. The source may read a copy.
    identity: str | None  # changes with anything that could change a record. None if that cannot be told.
    fingerprint: str
    keys: str  # equal for files whose first records have the same keys and types
    packed: str | None = None  # the local copy of its scan
    stamp: object = None  # of the user's file when it was indexed, if records are read from that during a run
    splits: tuple[str, ...] = ()  # those that it belongs to

    def read(self, number: int, limit: int) -> bytes:
        if self.packed and (record := read_packed(self.packed, number, len(self.source))) != UNREAD:
            return record
        return serialize_row(self.source.read(number), limit)

    def scan(self, limit: int = Limits.record_bytes) -> Iterator[bytes]:
        """Exactly the file's number of records. After one that fails, the rest are left to `read`."""
        count = 0
        with contextlib.suppress(Exception):
            for _, record in zip(range(len(self.source)), self.source.scan(), strict=False):
                try:
                    yield serialize_row(record, limit)
                except RecordError:
                    yield UNREAD
                count += 1
        for _ in range(count, len(self.source)):
            yield UNREAD

    @property
    def may_change(self) -> bool:
        """Whether `require_unchanged` has anything to look at."""
        return bool(self.packed or self.source.path != self.name or self.stamp is not None)

    def require_unchanged(self) -> None:
        """Raise an error if the file that records are read from is not as it was indexed."""
        if copy := self.packed or (self.source.path != self.name and self.source.path):
            if not os.path.exists(copy):
                raise DataError(f"the local copy of {self.name} was deleted from the cache. Build the pipeline anew.")
        elif self.stamp is not None and (now := stamp_of(self.name)) != self.stamp:
            change = "has changed" if now else "is gone or out of reach"
            raise DataError(f"{self.name} {change} since the pipeline was built. Restore it, or build that anew.")

    def named(self, text: str) -> str:
        """The text with the user's path in place of a copy's."""
        return text.replace(self.source.path, self.name)


@dataclass(frozen=True, eq=False)
class Index:
    """Records are numbered through the files in their sorted order; `starts` holds each file's first number.

    A record in `faults` is known to be bad. Whatever follows damage that cannot be passed counts as one such.
    """

    files: Sequence[IndexedFile]
    starts: np.ndarray
    faults: Mapping[int, str]
    record_bytes: int
    streams: bool = False
    overrides: Sequence[str] = ()
    split: Split = field(default_factory=Split)
    opposite: Callable[[], Index] | None = None  # opens the split that `split.opposite` names
    checksums: np.ndarray | None = None  # int32 [records], if a graph compares what it reads with them

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def source(self) -> Source:
        """The first file's. All files have sources of one class and layout."""
        return self.files[0].source

    @property
    def has_ops(self) -> bool:
        """Whether it is read by TensorFlow's own ops, and not in Python."""
        return has_ops(self.source)

    @property
    def lasting(self) -> bool:
        """Whether what is learnt from the records can be cached, since a change to them would be noticed."""
        return all(file.identity for file in self.files)

    @property
    def schema(self) -> Schema:
        return Schema(self.source.layout(), lambda count: list(self.first_records(count, 2 * count)))

    @property
    def suggested(self) -> str | None:
        """The experiment that the source suggests."""
        return dict(each.split("=", 1) for each in self.overrides).get("experiment")

    @property
    def experiment(self) -> str | None:
        """The suggested one, or else the one that suits the schema."""
        return self.suggested or self.schema.experiment

    def sketched(self) -> Index:
        """Its records with a bare header for each picture, where the source keeps pictures apart from labels."""
        if self.source._sketched() is self.source:
            return self
        return replace(self, files=[replace(each, source=each.source._sketched()) for each in self.files])

    def labels_only(self) -> Index:
        """Its records without the files that they name, where the source keeps those apart from labels."""
        return replace(self, files=[replace(each, source=each.source._labels_only()) for each in self.files])

    def file_of(self, record: Any) -> Any:
        return np.searchsorted(self.starts, record, "right") - 1

    def locate(self, record: int) -> tuple[str, int]:
        """A record's file, and its number there."""
        file, number = self._within(record)
        name, number = file.source.place(number)
        return file.named(name), number

    def fault(self, record: int, problem: str, field: str | None = None) -> RecordError:
        file, index = self.locate(record)
        fault = RecordError(problem, field, file=file, index=index)
        fault.record = int(record)
        return fault

    def require_unchanged(self, record: int) -> None:
        self._within(record)[0].require_unchanged()

    def read(self, record: int) -> bytes:
        """One serialised record."""
        if record in self.faults:
            raise self.fault(record, self.faults[record])
        file, number = self._within(record)
        if file.source.compression and any(record - number <= other < record for other in self.faults):
            raise self.fault(record, "it follows a record above `limits.record_bytes` in a compressed file.")
        try:
            serialized = file.read(number, self.record_bytes)
        except RecordError as fault:
            raise self.fault(record, file.named(fault.problem), fault.field) from None
        except Exception as error:
            raise self.fault(record, file.named(describe(error))) from error
        if len(serialized) > self.record_bytes:
            raise self.fault(record, oversized(len(serialized), self.record_bytes))
        return serialized

    def mean_size(self) -> float:
        """The bytes of a record. Where the source does not know them, the first records stand for all."""
        known = [int(sizes.sum()) for file in self.files if (sizes := file.source.sizes()) is not None]
        if known and not self.source._names_files:  # such a source knows only the sizes before any conversion
            return sum(known) / len(self)
        return float(np.mean([len(record) for record in self.first_records(16, 16)] or 0))

    def first_records(self, count: int, tried: int) -> Iterator[bytes]:
        """Up to `count` records that can be read, among the first `tried`."""
        for record in range(min(len(self), tried)):
            with contextlib.suppress(RecordError):
                yield self.read(record)
                if not (count := count - 1):
                    return

    def _within(self, record: int) -> tuple[IndexedFile, int]:
        if len(self.files) == 1:
            return self.files[0], int(record)
        file = self.file_of(record)
        return self.files[file], int(record - self.starts[file])


def describe(error: Exception) -> str:
    """An exception from a source, as the end of a message."""
    if isinstance(error, Error):
        return str(error)
    reason = error.message if isinstance(error, tf.errors.OpError) else f"{type(error).__name__}: {error}"
    return f"it cannot be read ({reason})."

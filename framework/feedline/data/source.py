"""The kind of plugin that reads a container."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from feedline.config.options import derived
from feedline.config.settings import Settings
from feedline.data.finding.files import blocks_of, files_ending, inflated
from feedline.data.finding.splits import splits_by_name
from feedline.plugin.kinds import Plugin

Stored = bytes | Mapping[str, Any]
"""A serialised record, or a dict of its values by key."""


@dataclass(frozen=True)
class Source(Plugin):
    """Reads the records of one file. The engine makes an instance for each file, and numbers records across them.

    Write `build_index`, `__len__` and `read`; for a container that cannot seek, write `scan` alone. Several threads
    read at once, so keep no open file in the instance.
    """

    kind: ClassVar[str] = "source"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """How the names of its files end, in lower case."""
    precedence: ClassVar[int] = 0
    """Of the sources and importers that recognise a path, the one with the highest reads it. A tie is refused."""
    reads_remote: ClassVar[bool] = False
    """Whether it opens `path` through `tf.io.gfile`, and so can do without a local copy."""
    _names_files: ClassVar[bool] = False  # its path is a whole dataset, whose labels are in the index
    _has_file: ClassVar[bool] = True

    path: str = derived("")
    """The file to read. Once there is an index, it may be a local or decompressed copy of the user's file."""
    compression: str = derived("")
    """`GZIP` or `ZLIB`, where `path` is compressed as a whole. Only a source with `scan_op` is given such a file."""
    index: Mapping[str, np.ndarray] = derived()
    """What `build_index` returned, as read-only arrays."""

    # Finding the files

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        """Whether it reads this file, which starts with `head` (4 KiB at most). By default, the name decides."""
        return path.lower().endswith(cls.suffixes)

    @classmethod
    def recognizes_folder(cls, path: str) -> bool:
        """Whether it reads this folder. By default, whether that or a folder in it has a file with its `suffixes`."""
        return bool(files_ending(path, cls.suffixes))

    def find_splits(self) -> Mapping[str, Sequence[Source]]:
        """A source for each file that `path` stands for, by the split it belongs to, or under "" if there are none.

        By default, a folder's files state splits by their names, as `train-0001.x` and `test/0001.x` do.
        """
        if not tf.io.gfile.isdir(self.path):
            return {"": [self]}
        splits = splits_by_name(self.path, files_ending(self.path, self.suffixes))
        return {name: [replace(self, path=path) for path in paths] for name, paths in splits.items()}

    # Reading

    def build_index(self) -> Mapping[str, Any]:
        """Arrays of numbers or text that take a pass over the file to find, such as offsets.

        They are cached until the file, one of the `dependencies`, the source's options or its code change.
        """
        return {} if self.seeks else {"count": sum(1 for _ in self.scan())}

    def __len__(self) -> int:
        """How many records there are."""
        return int(self.index["count"])

    def read(self, number: int) -> Stored:
        """The record with this number, from 0. Any exception makes it a bad record."""
        return next(itertools.islice(self.scan(), number, None))

    def scan(self) -> Iterator[Stored]:
        """All records in order."""
        if type(self).read is Source.read:
            raise NotImplementedError("a source needs `read` or `scan`")
        return map(self.read, range(len(self)))

    @property
    def seeks(self) -> bool:
        """Whether `read` is quick. If not, the engine scans the file once into a local copy, and reads from that."""
        return type(self).read is not Source.read

    def blocks(self) -> Iterator[bytes]:
        """The file's bytes from its start, decompressed if it has a `compression`. Damage raises `DataError`."""
        return inflated(self.path, blocks_of(self.path)) if self.compression else blocks_of(self.path)

    # What it knows about the records. All of these may use `index`.

    def fingerprint(self) -> str:
        """Text that changes when the records do, but not when the file moves. A resume compares it.

        By default it is a hash of the whole file. It is cached with the index.
        """
        contents = hashlib.sha256()
        for block in blocks_of(self.path):
            contents.update(block)
        return contents.hexdigest()[:16]

    def place(self, number: int) -> tuple[str, int]:
        """The file and the number that messages name a record by."""
        return self.path, number

    def dependencies(self) -> Sequence[str]:
        """The local files and folders, other than `path`, that the index was built from."""
        return ()

    def sizes(self) -> np.ndarray | None:
        """[records]: their bytes, if known. `limits.record_bytes` then refuses a record before it is read."""
        return None

    def faults(self) -> Mapping[int, str]:
        """The records that are known to be bad, each with its problem and the remedy."""
        return {}

    def notes(self) -> Mapping[str, int]:
        """Counts of what the file holds and the records leave out or change. They are logged at each start."""
        return {}

    def layout(self) -> Mapping[str, Mapping[str, Any]]:
        """The data's part of its `Schema`: the fields `image`, `classes`, `boxes`, `is_crowd`, `area`, `image_id` and
        others, each declared as for the format `example`. What it leaves out is inferred from the first records.

        `classes` may have `ids` beside its `names`, where those do not count from 0. `categories` holds the `ids` and
        `names` that the dataset itself uses, if its records store others. `fullest` holds the `count` of entries on an
        `axis` in the `record` that has most. `stored` may say `by_class`, so that a slice takes a share of each class.
        """
        return {}

    def overrides(self) -> Sequence[str]:
        """Settings that the data needs, such as `pixels.exif=apply`. Each applies unless the config sets it.

        An engine key at its default counts as unset, except `pixels.exif`. `experiment=NAME` is only a suggestion.
        """
        return ()

    # Reading with TensorFlow's own ops, which the tf.data service can run. Write all three, or none.

    def offsets(self) -> np.ndarray:
        """int64 [records]: what `read_op` needs to find each one."""
        raise NotImplementedError

    def read_op(self, path: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        """The serialised record at an offset of any of the files. It must not use `self.path` or `self.index`."""
        raise NotImplementedError

    def scan_op(self, path: tf.Tensor, compression: tf.Tensor) -> tf.data.Dataset:
        """The serialised records of any of the files, in order."""
        raise NotImplementedError

    # For the engine's own sources

    def _under(self, settings: Settings) -> Self:
        """The source as these settings have it read."""
        return self

    def _sketched(self) -> Self:
        """With a bare header for each picture that it keeps apart from the labels."""
        return self

    def _labels_only(self) -> Self:
        return self

    # Testing

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path | None:
        """For the test kit: store rows of an `image` (PNG bytes) and a `label` (an int), and return what to read."""
        return None


def has_ops(source: Source) -> bool:
    return type(source).read_op is not Source.read_op

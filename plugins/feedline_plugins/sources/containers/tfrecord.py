"""TFRecord files, read by TensorFlow's own ops."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.sources.containers.tfrecord_framing import FRAME, find_records, starts_a_record

_RECORDS = r"\.(tf)?rec(ords?)?\b"
_RECORD_NAME = re.compile(rf"{_RECORDS}|-\d+-of-\d+", re.IGNORECASE)
# The last suffix decides, so `labels.json.tfrecord` holds records.
_OTHER_CONTAINER = re.compile(rf"\.(parquet|arrow|tar|array_?record|jsonl?)\b(?!.*{_RECORDS})", re.IGNORECASE)
_SPLIT = re.compile("train(ing)?|val(id|idation)?|dev|eval|test(ing)?", re.IGNORECASE)


@dataclass(frozen=True)
class TfRecord(feedline.Source):
    """TFRecord files, plain or compressed with gzip or zlib.

    A folder stands for its files that are named `*.tfrecord`, `*.record`, `*.rec` or `*-00000-of-00008`.
    Names such as `train-*` and `validation-*` state splits, and so do the names of folders in it.
    """

    name = "tfrecord"
    precedence = 2
    reads_remote = True

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        return starts_a_record(head) or not (head or _OTHER_CONTAINER.search(os.path.basename(path)))

    @classmethod
    def recognizes_folder(cls, path: str) -> bool:
        return bool(_record_files(path))

    def find_splits(self) -> Mapping[str, Sequence[feedline.Source]]:
        paths = _record_files(self.path) if tf.io.gfile.isdir(self.path) else [self.path]
        return {"": [replace(self, path=path) for path in paths]}

    def build_index(self) -> Mapping[str, Any]:
        return find_records(self)

    def __len__(self) -> int:
        return len(self.index["bounds"]) - 1

    def read(self, number: int) -> bytes:
        try:
            if self.compression:
                return next(iter(self.scan_op(self.path, self.compression).skip(number))).numpy()
            return self.read_op(self.path, self.index["bounds"][number]).numpy()
        except (tf.errors.OpError, StopIteration) as error:
            reason = getattr(error, "message", "the file ends").rpartition("}} ")[2].partition(" [Op:")[0].strip()
            raise feedline.RecordError(f"it is damaged on disk ({reason}). Copy or write the file again.") from None

    def scan(self) -> Iterator[bytes]:
        return iter(self.scan_op(self.path, self.compression).as_numpy_iterator())

    def fingerprint(self) -> str:
        return str(self.index["fingerprint"])

    def sizes(self) -> np.ndarray:
        sizes = np.diff(self.index["bounds"])
        sizes -= FRAME
        return sizes

    def faults(self) -> Mapping[int, str]:
        damage = str(self.index["damage"])
        return {len(self) - 1: f"{damage}. Copy or write the file again."} if damage else {}

    def offsets(self) -> np.ndarray:
        return self.index["bounds"][:-1]

    def read_op(self, path: Any, offset: Any) -> tf.Tensor:
        """The op verifies the record's checksum."""
        reader = tf.raw_ops.TFRecordDatasetV2(filenames=path, compression_type="", buffer_size=0, byte_offsets=offset)
        types = {"output_types": [tf.string], "output_shapes": [[]]}
        first = tf.raw_ops.TakeDataset(input_dataset=reader, count=1, **types)
        return tf.raw_ops.DatasetToSingleElement(dataset=first, **types)[0]

    def scan_op(self, path: Any, compression: Any) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(path, compression, buffer_size=2**20)

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
        with tf.io.TFRecordWriter(os.fspath(path := folder / "samples.tfrecord")) as writer:
            for row in rows:
                writer.write(feedline.serialize(row))
        return path


def _record_files(folder: str, depth: int = 1) -> list[str]:
    """Those directly in it, or else those in its folders that are named for splits."""
    names = [name.rstrip("/") for name in tf.io.gfile.listdir(folder) if name[0] != "."]
    if own := [name for name in names if _RECORD_NAME.search(name) and not _OTHER_CONTAINER.search(name)]:
        return [os.path.join(folder, name) for name in own]
    inner = (os.path.join(folder, name) for name in names if depth and _SPLIT.fullmatch(name))
    return [path for each in inner if tf.io.gfile.isdir(each) for path in _record_files(each, 0) if _is_typed(path)]


def _is_typed(path: str) -> bool:
    """Among a split's photos, a name such as `1-2-of-3.jpg` means nothing."""
    return bool(re.search(rf"{_RECORDS}|-of-\d+$", os.path.basename(path), re.IGNORECASE))

"""ArrayRecord files, read by the array-record library."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline

# The files are in the Riegeli format: chunks of records, with a block header at every multiple of the block size.
_SIGNATURE = bytes.fromhex("83af70d10d884a3f")
_BLOCK, _BLOCK_HEADER = 2**16, 24
_CHUNK_HEADER = struct.Struct("<8xQ8xQ8x")  # the size of the data; the number of records above the chunk's type
_RANDOM_ACCESS = "readahead_buffer_size:0,max_parallelism:0"


@dataclass(frozen=True)
class ArrayRecord(feedline.Source):
    """ArrayRecord files of serialised Examples. It needs `feedline[array-record]`.

    Reaching one record means decompressing its whole group. So only files written with `group_size:1` are read
    directly, and others are unpacked once into a local copy, as remote files always are. Every record's checksum is
    verified.
    """

    suffixes = (".array_record", ".arrayrecord")

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        return head.startswith(_SIGNATURE)

    def build_index(self) -> Mapping[str, Any]:
        reader = _library().ArrayRecordReader(self.path, _RANDOM_ACCESS)
        if not reader.ok():
            raise feedline.DataError(
                f"{self.path} is cut off, damaged or not an ArrayRecord file. Copy or write it again."
            )
        group = re.search(r"group_size:(\d+)", reader.writer_options_string() or "")
        return {"count": reader.num_records(), "grouped": not group or group[1] != "1", "hash": _hash(self.path)}

    @property
    def seeks(self) -> bool:
        """Records that were compressed in groups can only be read a whole group at a time."""
        return not self.index["grouped"]

    def read(self, number: int) -> bytes:
        reader, lock = _open_reader(self.path, self.fingerprint())
        try:
            with lock:
                return reader.read([number])[0]
        except RuntimeError as error:
            raise feedline.RecordError(f"it is damaged on disk ({error}). Copy or write the file again.") from None

    def scan(self) -> Iterator[bytes]:
        reader = _library().ArrayRecordReader(self.path, _RANDOM_ACCESS)
        return (reader.read() for _ in range(len(self)))

    def fingerprint(self) -> str:
        return str(self.index["hash"])

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
        writer = _library().ArrayRecordWriter(os.fspath(path := folder / "samples.array_record"), "group_size:1")
        for row in rows:
            writer.write(feedline.serialize(row))
        writer.close()
        return path


def _library() -> Any:
    try:
        from array_record.python import array_record_module
    except ImportError:
        raise feedline.DataError("ArrayRecord files need `pip install 'feedline[array-record]'`.") from None
    return array_record_module


@functools.lru_cache(256)
def _open_reader(path: str, fingerprint: str) -> tuple[Any, threading.Lock]:
    """Readers stay open, since opening one reads the file's whole index. A changed file gets another."""
    return _library().ArrayRecordReader(path, _RANDOM_ACCESS, file_reader_buffer_size=2**15), threading.Lock()


def _hash(path: str) -> str:
    """Of the chunks' headers, each of which holds a hash of its chunk's data."""
    contents, start, size = hashlib.sha256(), 0, os.path.getsize(path)
    with open(path, "rb", buffering=0) as file:
        while start < size:
            file.seek(start)
            header, before = file.read(_CHUNK_HEADER.size + _BLOCK_HEADER), -start % _BLOCK
            header = (header[:before] + header[before + _BLOCK_HEADER :])[: _CHUNK_HEADER.size]
            contents.update(header)
            length, records = _CHUNK_HEADER.unpack(header)
            start = _chunk_end(start, _CHUNK_HEADER.size + length, records >> 8)
    return contents.hexdigest()[:16]


def _chunk_end(start: int, length: int, records: int) -> int:
    """A chunk is padded to a byte for each record, and never ends in or directly after a block header."""
    usable = _BLOCK - _BLOCK_HEADER
    interruptions = (length + (start + usable - 1) % _BLOCK) // usable
    padded = start + records + max(-(start + records) % _BLOCK - usable + 1, 0)
    return max(start + length + interruptions * _BLOCK_HEADER, padded)

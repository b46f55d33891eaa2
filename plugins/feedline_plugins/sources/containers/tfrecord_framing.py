"""Where the records of one TFRecord file are.

A record is stored as its length (8 bytes), a checksum of the length (4), its bytes, and their checksum (4).
"""

from __future__ import annotations

import functools
import hashlib
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import google_crc32c
import numpy as np
import tensorflow as tf

import feedline

_HEADER = struct.Struct("<QI")
FRAME = _HEADER.size + 4
_BLOCK = 4096


def starts_a_record(head: bytes) -> bool:
    return _length(head[: _HEADER.size]) is not None


def find_records(source: feedline.Source) -> dict[str, Any]:
    """The `bounds` of the records in the uncompressed file, its `fingerprint`, and the `damage` that ends it, if any.

    All that follows damage counts as one last, empty record. No record is held in memory.
    """
    path, compression = source.path, source.compression
    with tf.io.gfile.GFile(path, "rb") if "://" in path else open(path, "rb", _BLOCK) as file:
        contents = _Forwards(source.blocks()) if compression else _Plain(file, tf.io.gfile.stat(path).length)
        lengths, checksums, damage = _walk(contents)
    if damage and compression and not lengths:
        raise feedline.DataError(f"{path} is {compression.lower()}-compressed, but damaged or not a TFRecord file.")
    fingerprint = hashlib.sha256(lengths)  # resume states store it, so the formula must not change
    fingerprint.update(checksums)
    bounds = np.full(1 + len(lengths) + bool(damage), FRAME, np.int64)
    bounds[0] = 0
    bounds[1 : 1 + len(lengths)] += np.frombuffer(lengths, np.int64)
    return {"bounds": np.cumsum(bounds, out=bounds), "fingerprint": fingerprint.hexdigest()[:16], "damage": damage}


@dataclass
class _Plain:
    file: IO[bytes]
    size: int

    def read(self, start: int, count: int) -> bytes:
        if start >= self.size:
            return b""
        self.file.seek(start)
        return self.file.read(count)


class _Forwards:
    """Contents that come a block at a time."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._held, self._end = blocks, bytearray(), 0

    def read(self, start: int, count: int) -> bytes:
        while self._end < start + count and (block := next(self._blocks, None)) is not None:
            if self._end <= start:
                self._held.clear()
            self._held += block
            self._end += len(block)
        del self._held[: start - self._end + len(self._held)]
        return bytes(self._held[:count])


def _walk(contents: _Plain | _Forwards) -> tuple[array[int], array[int], str]:
    lengths, checksums = array("q"), array("I")
    position = 0
    try:
        while header := contents.read(position, _HEADER.size):
            length = _length(header)
            if length is None and len(header) == _HEADER.size:
                return lengths, checksums, f"its header at byte {position} is damaged, so the rest of the file is lost"
            if length is None or len(checksum := contents.read(position + _HEADER.size + length, 4)) < 4:
                return lengths, checksums, f"the file is cut off inside this record, which starts at byte {position}"
            position += length + FRAME
            lengths.append(length)
            checksums.append(int.from_bytes(checksum, "little"))
    except feedline.DataError as error:
        return lengths, checksums, f"the file cannot be decompressed from here on ({error.__cause__})"
    return lengths, checksums, ""


def _length(header: bytes) -> int | None:
    """The length that a header states, if its checksum is right."""
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _length_checksum(length) else None


@functools.lru_cache(2**16)
def _length_checksum(length: int) -> int:
    """CRC-32C, rotated and offset as TFRecord stores it."""
    crc = google_crc32c.value(length.to_bytes(8, "little"))
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF

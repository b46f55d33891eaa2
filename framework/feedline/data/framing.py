"""Where the records of one TFRecord file are.

A record is stored as its length (8 bytes), a checksum of the length (4), its bytes, and their checksum (4).
"""

from __future__ import annotations

import functools
import os
import struct
import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import tensorflow as tf

from feedline.data.cache import Arrays
from feedline.data.files import is_local
from feedline.data.layout import layout_of
from feedline.errors import DataError

_HEADER = struct.Struct("<QI")
_FRAME = _HEADER.size + 4
_BLOCK = 4096
_SAMPLED = 2**25  # the largest first record whose layout is read


def scan(path: str, advance: Callable[[int], None]) -> Arrays:
    """Each record's `lengths` and `checksums`, the file's `compression`, the `damage` that ends it, if any,
    and the `layout` of its first record. No other record is held in memory."""
    with open(path, "rb", _BLOCK) if is_local(path) else tf.io.gfile.GFile(path, "rb") as file:
        compression = _compression(path, file.read(_HEADER.size))

        def contents() -> _Plain | _Inflated:
            file.seek(0)
            return _Inflated(file) if compression else _Plain(file, tf.io.gfile.stat(path).length)

        lengths, checksums, damage = _walk(contents(), file.tell, advance)
        if damage and compression and not lengths:
            raise DataError(f"{path} is {compression.lower()}-compressed, but damaged or not a TFRecord file.")
        first = contents().read(0, _HEADER.size + lengths[0]) if lengths and lengths[0] < _SAMPLED else b""
    return {
        "lengths": np.asarray(lengths, np.int64),
        "checksums": np.asarray(checksums, np.uint32),
        "compression": np.array(compression),
        "damage": np.array(damage),
        "layout": np.array(layout_of(first[_HEADER.size :])),
    }


def identity(path: str) -> tuple[object, ...]:
    """Changes when the file does."""
    if is_local(path):  # gfile gives whole seconds only
        local = os.stat(path)
        return path, local.st_size, local.st_mtime_ns, local.st_ctime_ns
    remote = tf.io.gfile.stat(path)
    return path, remote.length, remote.mtime_nsec


def offsets(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths + _FRAME) - (lengths + _FRAME)


def _compression(path: str, head: bytes) -> str:
    if not head or _length(head) is not None:
        return ""
    if head.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    if head[0] == 0x78 and int.from_bytes(head[:2]) % 31 == 0:
        return "ZLIB"
    raise DataError(
        f"{path} is not a TFRecord file, or its first bytes are damaged: it starts with {head!r}. "
        "Narrow `data.files`, or make records with `feedline convert`."
    )


@dataclass
class _Plain:
    file: IO[bytes]
    size: int

    def read(self, start: int, count: int) -> bytes:
        if start >= self.size:
            return b""
        self.file.seek(start)
        return self.file.read(count)


class _Inflated:
    """The contents of a gzip or zlib file, read forwards only and a block at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._blocks = self._inflate(file)
        self._held, self._end = bytearray(), 0

    def read(self, start: int, count: int) -> bytes:
        while self._end < start + count and (block := next(self._blocks, None)) is not None:
            if self._end <= start:
                self._held.clear()
            self._held += block
            self._end += len(block)
        del self._held[: start - self._end + len(self._held)]
        return bytes(self._held[:count])

    @staticmethod
    def _inflate(file: IO[bytes]) -> Iterator[bytes]:
        stream = zlib.decompressobj(wbits=47)  # gzip or zlib
        while data := file.read(_BLOCK):  # which inflates to a few megabytes at most
            while data:
                stream = zlib.decompressobj(wbits=47) if stream.eof else stream
                yield stream.decompress(data)
                data = stream.unused_data
        if not stream.eof:
            raise zlib.error("it is cut off")


def _walk(
    contents: _Plain | _Inflated, tell: Callable[[], int], advance: Callable[[int], None]
) -> tuple[array[int], array[int], str]:
    lengths, checksums = array("q"), array("I")
    position = shown = 0
    try:
        while header := contents.read(position, _HEADER.size):
            length = _length(header)
            if length is None and len(header) == _HEADER.size:
                return lengths, checksums, f"its header at byte {position} is damaged, so the rest of the file is lost"
            if length is None or len(checksum := contents.read(position + _HEADER.size + length, 4)) < 4:
                return lengths, checksums, f"the file is cut off inside this record, which starts at byte {position}"
            position += length + _FRAME
            lengths.append(length)
            checksums.append(int.from_bytes(checksum, "little"))
            if len(lengths) % 64 == 0:
                advance(tell() - shown)
                shown = tell()
    except zlib.error as error:
        return lengths, checksums, f"the file cannot be decompressed from here on ({error})"
    return lengths, checksums, ""


def _length(header: bytes) -> int | None:
    """The length that a header states, if its checksum is right."""
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _length_checksum(length) else None


def _crc_step(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc


_CRC_TABLE = [_crc_step(byte) for byte in range(256)]


@functools.lru_cache(2**16)
def _length_checksum(length: int) -> int:
    """CRC-32C, rotated and offset as TFRecord stores it."""
    crc = 0xFFFFFFFF
    for byte in length.to_bytes(8, "little"):
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF

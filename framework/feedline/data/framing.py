"""Where the records of one TFRecord file are.

A record is stored as its length (8 bytes), a checksum of the length (4), its bytes, and their checksum (4).
"""

from __future__ import annotations

import functools
import os
import struct
import zlib
from array import array
from collections.abc import Callable
from typing import IO

import numpy as np
import tensorflow as tf

from feedline.data.cache import Arrays
from feedline.data.files import is_local
from feedline.errors import DataError

_HEADER = struct.Struct("<QI")
_FRAME = _HEADER.size + 4
_BLOCK = 4096


def scan(path: str, advance: Callable[[int], None]) -> Arrays:
    """Each record's `lengths` and `checksums`, the file's `compression`, and the `damage` that ends it, if any."""
    size = tf.io.gfile.stat(path).length
    with open(path, "rb", _BLOCK) if is_local(path) else tf.io.gfile.GFile(path, "rb") as file:
        compression = _compression(path, file.read(_HEADER.size))
        lengths, checksums, damage = _decompress(path, compression) if compression else _walk(file, size, advance)
    return {
        "lengths": np.asarray(lengths, np.int64),
        "checksums": np.asarray(checksums, np.uint32),
        "compression": np.array(compression),
        "damage": np.array(damage),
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


def _walk(file: IO[bytes], size: int, advance: Callable[[int], None]) -> tuple[array[int], array[int], str]:
    lengths, checksums = array("q"), array("I")
    file.seek(0)
    position, shown, header = 0, 0, file.read(_HEADER.size)
    while position < size:
        length = _length(header)
        if length is None and len(header) == _HEADER.size:
            return lengths, checksums, f"its header at byte {position} is damaged, so {size - position} bytes are lost"
        if length is None or position + length + _FRAME > size:
            return lengths, checksums, f"the file is cut off inside this record, which starts at byte {position}"
        position += length + _FRAME
        file.seek(position - 4)
        tail = file.read(_FRAME)
        lengths.append(length)
        checksums.append(int.from_bytes(tail[:4], "little"))
        header = tail[4:]
        if position - shown > 2**22:
            advance(position - shown)
            shown = position
    return lengths, checksums, ""


def _decompress(path: str, compression: str) -> tuple[array[int], array[int], str]:
    @tf.autograph.experimental.do_not_convert
    def summary(record: tf.Tensor) -> tf.Tensor:
        checksum = tf.strings.to_hash_bucket_fast(record, 2**32)
        return tf.stack([tf.cast(tf.strings.length(record), tf.int64), checksum])

    records = tf.data.TFRecordDataset(path, compression).map(summary)
    batches = list(records.ignore_errors().batch(4096).as_numpy_iterator())
    lengths, checksums = np.concatenate([np.zeros((0, 2), np.int64), *batches]).T
    damage = ""
    try:  # the reader takes a cut for the end of the file, but the decompressor does not
        _read_to_end(path)
        next(iter(records.skip(len(lengths))), None)
    except (tf.errors.OpError, zlib.error) as error:
        damage = f"the file cannot be decompressed from here on ({getattr(error, 'message', error)})"
    if damage and not len(lengths):
        raise DataError(f"{path} is {compression.lower()}-compressed, but damaged or not a TFRecord file.")
    return array("q", lengths), array("I", checksums), damage


def _read_to_end(path: str) -> None:
    with tf.io.gfile.GFile(path, "rb") as file:
        stream = zlib.decompressobj(wbits=47)  # gzip or zlib
        while data := file.read(2**16):
            while data:
                stream = zlib.decompressobj(wbits=47) if stream.eof else stream
                stream.decompress(data)
                data = stream.unused_data
    if not stream.eof:
        raise zlib.error("it is cut off")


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

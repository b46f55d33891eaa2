"""Single pixels of a mask file, without the cost of rebuilding all its rows."""

from __future__ import annotations

import struct
import zlib

import numpy as np

_HEADER = struct.Struct(">16xII5s")
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])  # bits, colour type, compression, filtering, interlacing
_END = b"IEND\xaeB`\x82"
_SUB = 1  # a row's filter: each value is stored less its left neighbour. With 0 it is stored as it is.


def pixels_at(png: bytes, places: np.ndarray) -> np.ndarray | None:
    """The values at `places`, which count along the rows. None unless the file is sound, and its rows stand alone."""
    width, height, layout = _HEADER.unpack_from(png)
    if layout != _PLAIN_GREY or not png.endswith(_END):
        return None
    chunks, at = [], 8
    while at < len(png):
        length = int.from_bytes(png[at : at + 4])
        chunks += [png[at + 8 : at + 8 + length]] if png[at + 4 : at + 8] == b"IDAT" else []
        at += length + 12
    data, stream, size = b"".join(chunks), zlib.decompressobj(), height * (width + 1)
    try:
        first_filters = zlib.decompressobj().decompress(data, 2 * width + 2)[:: width + 1]
        if max(first_filters, default=0) > _SUB:  # which spares inflating most other files twice
            return None
        stored = np.frombuffer(stream.decompress(data, size + 1), np.uint8)
    except zlib.error:
        return None
    if not stream.eof or len(stored) != size or stored[:: width + 1].max() > _SUB:
        return None
    numbers, row = np.unique(places // width, return_inverse=True)
    rows = stored.reshape(height, -1)[numbers]
    return np.where(rows[:, :1] == _SUB, rows[:, 1:].cumsum(1, np.uint8), rows[:, 1:])[row, places % width]

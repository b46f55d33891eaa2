"""The EXIF orientation of a JPEG file: the turn or mirror that shows its stored pixels upright."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.geometry.transform import Transform
from feedline.tensors import traced_once

_SEARCHED = 2**16 + 2**13  # bytes; the tags fill 64 KiB at most, and only small segments come before them
_ENTRIES = 32  # tags are sorted, and the orientation comes early
_ORIENTATION = 0x112

# For each tag from 1 on: the upright x and y in terms of the stored x and y.
_TURNS = np.array(
    [
        [1, 0, 0, 1],
        [-1, 0, 0, 1],
        [-1, 0, 0, -1],
        [1, 0, 0, -1],
        [0, 1, 1, 0],
        [0, -1, 1, 0],
        [0, -1, -1, 0],
        [0, 1, -1, 0],
    ],
    np.int32,
).reshape(8, 2, 2)


def orientation(encoded: tf.Tensor) -> tf.Tensor:
    """The tag, from 1 (upright) to 8. It is 1 for a file without one, and for any file but a JPEG."""
    head = tf.strings.substr(encoded, [0], [_SEARCHED])
    parts = tf.raw_ops.StringSplitV2(input=head, sep=b"Exif\0\0", maxsplit=1).values
    return tf.cond(tf.size(parts) > 1, lambda: _tag(parts[0], parts[1]), lambda: tf.constant(1))


def upright(tag: tf.Tensor, size: tuple[Any, Any]) -> tuple[Transform, tuple[Any, Any]]:
    """The way from stored pixels of (height, width) `size` to the upright picture, and that picture's size."""
    turn = tf.gather(_TURNS, tag - 1)
    spans = turn * tf.stack(size[::-1])
    width, height = tf.unstack(tf.reduce_sum(tf.abs(spans), 1))
    shift = tf.reduce_sum(tf.maximum(-spans, 0), 1, keepdims=True)
    return Transform.of(tf.concat([turn, shift], 1)), (height, width)


@traced_once
def _tag(before: tf.Tensor, tiff: tf.Tensor) -> tf.Tensor:
    weights = tf.where(tf.strings.substr(tiff, 0, 1) == b"M", [256, 1], [1, 256])

    def words(start: Any, count: int) -> tf.Tensor:
        """16-bit numbers in the file's byte order, and zeros past its end."""
        data = tf.strings.substr(tiff, tf.minimum(start, tf.strings.length(tiff)), 2 * count) + bytes(2 * count)
        octets = tf.cast(tf.io.decode_raw(data, tf.uint8)[: 2 * count], tf.int32)
        return tf.reduce_sum(tf.reshape(octets, [count, 2]) * weights, 1)

    directory = words(tf.reduce_sum(words(4, 2)), 1 + 6 * _ENTRIES)  # the high half of a valid offset is 0
    entries = tf.reshape(directory[1:], [_ENTRIES, 6])[: directory[0]]
    tag = tf.reduce_sum(tf.where(entries[:, 0] == _ORIENTATION, entries[:, 4], 0))
    return tf.where((tag >= 1) & (tag <= 8) & (tf.strings.substr(before, 0, 2) == b"\xff\xd8"), tag, 1)

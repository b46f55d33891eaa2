"""The EXIF orientation of a JPEG, PNG or WebP file: the turn or mirror that shows its stored pixels upright."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.geometry.transform import Transform
from feedline.render.decode.header import starts_with

_ORIENTATION = 0x112
_MOST_STEPS = 2**16  # so that a file full of junk takes no minutes

# All three formats are chains of segments. For each: where the first starts, where a segment's content starts, the
# bytes of a segment that its length leaves out, what lengths are rounded up to, and each byte's weight in the length.
_CHAINS = {
    b"\xff\xd8": [2, 4, 2, 1, 0, 0, 2**8, 1, 0, 0, 0, 0],
    b"\x89P": [8, 8, 12, 1, 2**24, 2**16, 2**8, 1, 0, 0, 0, 0],
    b"RI": [12, 8, 8, 2, 0, 0, 0, 0, 1, 2**8, 2**16, 2**24],
}
_TAGS = r"\xff\xe1..Exif\0\0|\0...eXIf|EXIF"
_PIXELS = r"\xff\xda|[^\xff]...IDAT"  # tags that follow do not count, except in WebP
_JPEG_SEGMENT = r"\xff[\xc0-\xcf\xda-\xfe]"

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


def orientation(file: tf.Tensor) -> tf.Tensor:
    """The tag, from 1 (upright) to 8. It is 1 for a file without one. This is slow: ask `header.is_plain` first."""
    is_kind, size = tf.strings.substr(file, 0, 2) == list(_CHAINS), tf.cast(tf.strings.length(file), tf.int64)
    chain = tf.gather(np.array(list(_CHAINS.values()), np.int64), tf.argmax(is_kind))
    (first, content, frame, unit), weights, is_jpeg = tf.unstack(chain[:4]), chain[4:], is_kind[0]

    def is_at(at: tf.Tensor, pattern: str) -> tf.Tensor:
        head = tf.strings.substr(file, at, np.int64(10))
        return starts_with(tf.strings.unicode_transcode(head, "ISO-8859-1", "UTF-8"), pattern)  # it matches only UTF-8

    def after(at: tf.Tensor) -> tf.Tensor:
        length = tf.reduce_sum(_octets(tf.strings.substr(file, at, np.int64(8)), 8) * weights)
        stray = is_jpeg & ~is_at(at, _JPEG_SEGMENT)  # decoders pass over bytes between segments
        return tf.minimum(at + tf.where(stray, np.int64(1), frame + length + length % unit), size)

    (at,) = tf.while_loop(
        lambda at: (at < size) & ~is_at(at, f"{_TAGS}|{_PIXELS}"),
        lambda at: [after(at)],
        [tf.where(tf.reduce_any(is_kind), tf.minimum(first, size), size)],
        maximum_iterations=_MOST_STEPS,
    )
    start, found = tf.minimum(at + content, size), is_at(at, _TAGS)
    return tf.cond(found, lambda: _tag(tf.strings.substr(file, start, after(at) - start)), lambda: tf.constant(1))


def upright(tag: tf.Tensor, size: tuple[Any, Any]) -> tuple[Transform, tuple[Any, Any]]:
    """The way from stored pixels of (height, width) `size` to the upright picture, and that picture's size."""
    turn = tf.gather(_TURNS, tag - 1)
    spans = turn * tf.stack(size[::-1])
    width, height = tf.unstack(tf.reduce_sum(tf.abs(spans), 1))
    shift = tf.reduce_sum(tf.maximum(-spans, 0), 1, keepdims=True)
    return Transform.of(tf.concat([turn, shift], 1)), (height, width)


def _tag(tags: tf.Tensor) -> tf.Tensor:
    """From a TIFF directory, which may follow a name."""
    tiff = tf.strings.regex_replace(tags, r"^(Exif\0\0)+", "")
    big, size = tf.strings.substr(tiff, 0, 1) == b"M", tf.cast(tf.strings.length(tiff), tf.int64)

    def numbers(start: Any, count: Any, width: int) -> tf.Tensor:
        """In the file's byte order, and zeros past its end."""
        data = tf.strings.substr(tiff, tf.minimum(size, start), tf.cast(count * width, tf.int64))
        weights = 256 ** np.arange(width, dtype=np.int64)
        octets = tf.reshape(_octets(data, count * width), [-1, width])
        return tf.reduce_sum(octets * tf.where(big, weights[::-1], weights), 1)

    directory = numbers(4, 1, 4)[0]
    count = tf.maximum(numbers(directory, 1, 2)[0], 1)
    name, kind, _, _, first, second = tf.unstack(tf.reshape(numbers(directory + 2, 6 * count, 2), [-1, 6]), 6, 1)
    values = tf.where(kind == 4, first + second, first)  # 4: of 32 bits, half of which are 0
    tag = tf.cast(tf.reduce_max(values * tf.cast(name == _ORIENTATION, tf.int64)), tf.int32)
    return tf.where((tag >= 1) & (tag <= 8), tag, 1)


def _octets(data: tf.Tensor, count: Any) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=tf.cast(count, tf.int32)), tf.int64)

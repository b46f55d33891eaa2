"""What the header of an encoded image says, before any pixel is allocated."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import check, either
from feedline.errors import RecordError
from feedline.render.decode import jpeg

_HEAD = 32  # bytes
_GLANCE = 6144  # bytes, which hold a JPEG's tables and the usual colour profile
# In these patterns \C is any byte. They cannot name one above 127, such as a JPEG's markers.
_PIXELS_START = (
    r"\C*\0\x0c\x03\x01\0\x02[\x10\x11]\x03[\x10\x11]\0",  # the header of a JPEG's scan
    r"\C*\0\x08\x01\x01\0\0\x3f\0",  # and of a grey one
    r"\CPNG\C{20}[\x01-\x08]\C*IDAT",
    r"GIF8|BM|RIFF\C{4}WEBPVP8[ L]",
)
_TAGS_OR_THUMBNAIL = r"\C*(Exif\0\0|eXIf|EXIF|JFXX|8BIM\x04[\x09\x0c]|\C{7}JFIF)"


def _number(first_bit: int, bits: int, big_endian: bool = False) -> np.ndarray:
    """The weight of each header bit in a whole number; 32 bits are signed."""
    weights = np.zeros(_HEAD * 8, np.int64)
    powers = 2 ** np.arange(bits, dtype=np.int64)
    if bits == 32:
        powers[-1] *= -1
    weights[first_bit : first_bit + bits] = powers.reshape(-1, 8)[::-1].ravel() if big_endian else powers
    return weights


# Where the signature is, the signature, the height, the width, and whether the size of a JPEG's frame is added to them.
# Other files get a frame of one pixel, and two kinds of WebP store their sides less one.
_LAYOUTS = [
    (0, jpeg.START, _number(0, 0), _number(0, 0), 1),
    (0, b"\x89PNG", _number(160, 32, big_endian=True), _number(128, 32, big_endian=True), 0),
    (0, b"GIF8", _number(64, 16), _number(48, 16), 0),
    (0, b"BM", _number(176, 32), _number(144, 32), 0),
    (8, b"WEBPVP8 ", _number(224, 14), _number(208, 14), 0),
    (8, b"WEBPVP8L", _number(182, 14), _number(168, 14), 1),
    (8, b"WEBPVP8X", _number(216, 24), _number(192, 24), 1),
]
_SIGNATURES = np.array([[*(bytes(at) + signature).ljust(_HEAD, b"\0")] for at, signature, *_ in _LAYOUTS], np.int64)
_WEIGHTS = np.array([each[2:4] for each in _LAYOUTS])
_EXTRAS = np.array([each[4] for each in _LAYOUTS], np.int32)


def encoded_size(encoded: tf.Tensor, field: str = "image") -> tuple[tf.Tensor, tf.Tensor]:
    """(height, width) of a JPEG, PNG, GIF, BMP or WebP file, told apart by content."""
    head = tf.cast(tf.io.decode_raw(encoded, tf.uint8, fixed_length=_HEAD), tf.int64)
    matches = tf.reduce_all(head * (_SIGNATURES > 0) == _SIGNATURES, 1)
    problem = "its {} bytes are no JPEG, PNG, GIF, BMP or WebP image. Store the image in one of those formats."
    problem += " `pixels.other_formats=true` also reads TIFF, PNM, JPEG 2000 and AVIF."
    check(tf.reduce_any(matches), field, problem, tf.strings.length(encoded))
    layout = tf.argmax(matches)
    bits = tf.reshape(tf.bitwise.right_shift(tf.expand_dims(head, 1), np.arange(8)) & 1, [-1])
    stated = tf.abs(tf.reduce_sum(tf.gather(_WEIGHTS, layout) * bits, -1))  # a top-down BMP has a negative height
    try:  # without a branch, which would cost more than all of this
        frame = tf.io.extract_jpeg_shape(either(layout == 0, encoded, tf.constant(jpeg.one_pixel())))[:2]
    except tf.errors.OpError:  # only when run eagerly
        raise RecordError("its JPEG header is cut off or damaged. Store the image again.", field) from None
    height, width = tf.unstack(tf.cast(stated, tf.int32) + frame * tf.gather(_EXTRAS, layout), 2)
    return height, width


def is_plain(file: tf.Tensor) -> tf.Tensor:
    """Whether a glance shows that a file has no EXIF tags, and 8 bits at most. That spares most files a closer look."""
    head = tf.strings.substr(file, 0, _GLANCE)
    return tf.where(starts_with(head, _TAGS_OR_THUMBNAIL), False, starts_with(head, "|".join(_PIXELS_START)))


def starts_with(data: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(data, rf"(?s)({pattern})\C*")


def checked_masks(files: tf.Tensor, size: tuple[Any, Any]) -> tf.Tensor:
    """The files [N], once they are known to be PNGs of (height, width) `size` with 8 bits at most."""
    check(tf.strings.substr(files, 0, 4) == b"\x89PNG", None, "a mask is no PNG file. Store masks as PNG.")
    octets = tf.cast(tf.io.decode_raw(tf.strings.substr(files, 16, 9), tf.uint8, fixed_length=9), tf.int32)
    width, height = tf.unstack(tf.reduce_sum(tf.reshape(octets[:, :8], [-1, 2, 4]) * [2**24, 2**16, 256, 1], 2), axis=1)
    problem = "a mask is {} × {} pixels of {} bits, but its image is {} × {}. Store masks of that size, in 8 bits."
    fits = (height == size[0]) & (width == size[1]) & (octets[:, 8] <= 8)
    with tf.control_dependencies(check(fits, None, problem, height, width, octets[:, 8], *size)):
        return tf.identity(files)

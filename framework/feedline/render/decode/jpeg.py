"""Which part of a JPEG file needs decoding, and at what scale. Both renderers follow these rules."""

from __future__ import annotations

import functools
import struct
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

START, END = b"\xff\xd8", b"\xff\xd9"
MARGIN = 4
"""Pixels decoded around a window. The outermost get other colours than in the whole picture."""
BLOCK = 16
"""Columns that are decoded together. A window that starts within them costs a copy of all its pixels."""
LARGE = 2**20
"""The pixels above which the decoder shrinks a picture. Below it, that saves next to nothing."""
RATIOS = (1, 2, 4, 8)
"""The factors by which the decoder can shrink."""
_SEQUENTIAL, _PROGRESSIVE, _SCAN = (0xC0, 0xC1), 0xC2, 0xDA
_SEGMENT = struct.Struct(">BBHBHHB")


def crop_around(start: tf.Tensor, end: tf.Tensor, size: tf.Tensor, margin: Any = MARGIN) -> tuple[tf.Tensor, tf.Tensor]:
    """For windows from `start` to `end` [..., 2], rows first: the corner of what to decode, and the decoder's crop."""
    corner = tf.maximum(start - margin, 0) // [1, BLOCK] * [1, BLOCK]
    return corner, tf.concat([corner, tf.minimum(end + margin, size) - corner], -1)


@functools.cache
def one_pixel() -> bytes:
    """A file for ops that must run, and have none of their own."""
    return cv2.imencode(".jpg", np.zeros((1, 1), np.uint8))[1].tobytes()


def plain_header(file: bytes) -> tuple[int, int, bool] | None:
    """Of a grey or three-channel JPEG, which all decoders read alike: its height and width, and if it may be cropped.

    A decoder that stops early cannot see that a file is cut off, so one without its end marker may not. Nor may a
    progressive one, which is smoothed in another way where scans are missing.
    """
    at = 2 if file.startswith(START) else len(file)
    while at + _SEGMENT.size <= len(file):
        prefix, marker, length, bits, height, width, channels = _SEGMENT.unpack_from(file, at)
        if prefix != 0xFF or marker == _SCAN:
            break
        if marker in _SEQUENTIAL or marker == _PROGRESSIVE:
            croppable = marker != _PROGRESSIVE and file.endswith(END)
            return (height, width, croppable) if bits == 8 and channels in (1, 3) and height and width else None
        at += 1 if marker == 0xFF else 2 + length
    return None

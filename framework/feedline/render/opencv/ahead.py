"""Decoding a batch's ordinary JPEG files before the painter runs, by a stock op, which holds no GIL.

Only the files that some row shows are decoded, each once, and of each only the window that is read. The painter
decodes all other files itself: large ones, so that few are in memory at a time, and those that need more care.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import tensorflow as tf

from feedline.render.decode import jpeg
from feedline.render.job import Borrowed, Choice, Node, Warped

_NOTHING = np.int32(-(2**30))
_SIGNS = np.array([-1, -1, 1, 1], np.int32)  # with these, the maximum of two windows is the window around both
_SEARCHED = 2**14  # bytes, for the frame header
_FRAME = b"\xff\xc0\x00"  # starts the header of a baseline picture


def windows_read(
    nodes: Sequence[Node], values: Sequence[Sequence[tf.Tensor]], roots: Sequence[int], windows: Mapping[int, tf.Tensor]
) -> dict[int, tf.Tensor]:
    """For each node that the roots lead to, int32 [rows, 4]: the part of its picture that is read, or no area.

    `windows` holds what each warp reads of its input, if it is painted.
    """
    read = {root: tf.ones_like(windows[root]) for root in roots}
    for number in reversed(range(len(nodes))):
        if number not in read:
            continue
        (work, inputs), own = nodes[number], read[number]
        if isinstance(work, Warped):
            passed = [tf.where(is_read(own)[:, None], windows[number] * _SIGNS, _NOTHING)]
        elif isinstance(work, Choice):
            first = values[number][0][:, None]
            passed = [tf.where(first, own, _NOTHING), tf.where(first, _NOTHING, own)]
        elif isinstance(work, Borrowed):
            lenders = tf.shape(values[inputs[0]][0])[0]
            passed = [tf.maximum(tf.math.unsorted_segment_max(own, values[number][0], lenders), _NOTHING)]
        else:  # its inputs are warps, of which only matters whether they are painted
            passed = [own] * len(inputs)
        for each, window in zip(inputs, passed, strict=True):
            read[each] = tf.maximum(read[each], window) if each in read else window
    return read


def is_read(window: tf.Tensor) -> tf.Tensor:
    return window[:, 2] > 0


def decoded_ahead(
    files: tf.Tensor, sizes: tf.Tensor, read: tf.Tensor, channels: int, most: int, threads: int
) -> list[tf.Tensor]:
    """For `most` files or fewer: those that are left to the painter, with "" for the others; the top and left of each
    decoded window, or -1; and `most` windows."""
    wanted = is_read(read)
    ahead = wanted & _ordinary(files, sizes)
    start, end = tf.split(tf.gather(read * _SIGNS, [1, 0, 3, 2], axis=1), 2, 1)
    corner = tf.maximum(start - jpeg.MARGIN, 0)
    crops = tf.concat([corner, tf.minimum(end + jpeg.MARGIN, sizes) - corner], 1)

    def decode() -> list[tf.Tensor]:
        # The number of ops is fixed, so those without a file of their own get one of a single pixel.
        missing = most - tf.size(files)
        own = tf.pad(ahead, [[0, missing]])
        each = tf.cond(
            tf.reduce_all(own), lambda: files, lambda: tf.where(own, tf.pad(files, [[0, missing]]), _one_pixel())
        )
        parts = tf.where(own[:, None], tf.pad(crops, [[0, missing], [0, 0]]), [0, 0, 1, 1])
        windows: list[tf.Tensor] = []
        for file, crop in zip(tf.unstack(each, most), tf.unstack(parts, most), strict=True):
            with tf.control_dependencies(windows[-threads:][:1] if len(windows) >= threads else []):
                options = {"channels": channels, "dct_method": "INTEGER_ACCURATE"}
                windows.append(tf.raw_ops.DecodeAndCropJpeg(contents=file, crop_window=crop, **options))
        return windows

    none = tf.zeros([0, 0, channels], tf.uint8)
    windows = tf.nest.flatten(tf.cond(tf.reduce_any(ahead), decode, lambda: [none] * most))
    return [tf.where(wanted & ~ahead, files, ""), tf.where(ahead[:, None], corner, -1), *windows]


def _ordinary(files: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Whether each is a small, whole, baseline JPEG in grey or colour, whose windows equal the whole decode.

    The first frame header may be a thumbnail's, which shows in its size.
    """
    heads = tf.strings.substr(files, 0, _SEARCHED)
    frames = tf.raw_ops.StringSplitV2(input=heads + _FRAME, sep=_FRAME, maxsplit=1).values[1::2]
    octets = tf.cast(tf.io.decode_raw(frames, tf.uint8, fixed_length=7), tf.int32)
    stated = octets[:, 2:6:2] * 256 + octets[:, 3:6:2]
    ends = tf.strings.substr(files, tf.maximum(tf.strings.length(files) - 2, 0), tf.ones_like(sizes[:, 0]) * 2)
    whole = tf.strings.substr(heads, 0, 2) + ends == jpeg.START + jpeg.END
    small = tf.reduce_prod(tf.cast(sizes, tf.int64), 1) <= jpeg.LARGE
    return whole & small & tf.reduce_all(stated == sizes, 1) & (octets[:, 6] <= 3)


@functools.cache
def _one_pixel() -> bytes:
    return cv2.imencode(".jpg", np.zeros((1, 1), np.uint8))[1].tobytes()

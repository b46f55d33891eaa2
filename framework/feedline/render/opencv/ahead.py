"""Decoding a batch's ordinary JPEG files before the painter runs, by a stock op, which holds no GIL.

Only the files that some row shows are decoded, each once, and of each only the window that is read. The painter
decodes all other files itself: large ones, so that few are in memory at a time, and those that need more care.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from feedline.base.tracing import traced_once
from feedline.render.decode import jpeg
from feedline.render.job import Borrowed, Choice, Node, Warped

_NOTHING = np.int32(-(2**30))
_SIGNS = np.array([-1, -1, 1, 1], np.int32)  # with these, the maximum of two windows is the window around both
_GLANCE, _SEARCHED = 2**12, 2**17  # bytes. Most files have their frame header in the first few.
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
    return tf.unstack(window, 4, 1)[2] > 0


@traced_once
def decoded_ahead(
    files: tf.Tensor, sizes: tf.Tensor, read: tf.Tensor, channels: int, most: int, threads: int
) -> list[tf.Tensor]:
    """For `most` files or fewer: those that are left to the painter, with "" for the others; the top and left of each
    decoded window, or -1; and `most` windows."""
    wanted = is_read(read)
    ahead = wanted & _ordinary(files, sizes)
    start, end = tf.split(tf.gather(read * _SIGNS, [1, 0, 3, 2], axis=1), 2, 1)
    corner, crops = jpeg.crop_around(start, end, sizes)

    def decode() -> list[tf.Tensor]:
        # The number of ops is fixed, so those without a file of their own get one of a single pixel.
        missing = most - tf.size(files)
        own = tf.pad(ahead, [[0, missing]])
        each = tf.cond(
            tf.reduce_all(own), lambda: files, lambda: tf.where(own, tf.pad(files, [[0, missing]]), jpeg.one_pixel())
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
    """Whether each is a small, whole, baseline JPEG in grey or colour, whose windows equal the whole decode."""
    early = _is_baseline(tf.strings.substr(files, 0, _GLANCE), sizes)
    start = tf.zeros_like(sizes[:, 0])
    baseline = early | _is_baseline(tf.strings.substr(files, start, tf.where(early, 0, _SEARCHED)), sizes)
    end = tf.strings.substr(files, tf.maximum(tf.strings.length(files) - 2, 0), start + 2)
    whole = tf.strings.substr(files, 0, 2) + end == jpeg.START + jpeg.END
    return baseline & whole & (tf.reduce_prod(tf.cast(sizes, tf.int64), 1) <= jpeg.LARGE)


def _is_baseline(heads: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Whether each holds a baseline frame header for 1 or 3 channels, and of its size. Others are thumbnails'."""
    parts = tf.raw_ops.StringSplitV2(input=heads, sep=_FRAME)
    file, number = tf.unstack(parts.indices, 2, 1)
    octets = tf.cast(tf.io.decode_raw(parts.values, tf.uint8, fixed_length=7), tf.int32)
    fits = tf.reduce_all(octets[:, 2:6:2] * 256 + octets[:, 3:6:2] == tf.gather(sizes, file), 1)
    found = tf.cast(fits & (number > 0) & (octets[:, 6] % 2 == 1), tf.int32)
    return tf.math.unsorted_segment_max(found, file, tf.size(heads)) > 0

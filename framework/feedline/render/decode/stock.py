"""Decoding with TensorFlow's own ops, to the same pixels as OpenCV gives."""

from __future__ import annotations

import functools
import zlib

import numpy as np
import tensorflow as tf

from feedline.base.tensors import check
from feedline.base.tracing import traced_once
from feedline.render.color import to_uint8
from feedline.render.decode import jpeg

ONLY_IN_ALPHA = (
    "it has one colour, and its picture lies in its transparency. Set `pixels.background` to a colour that shows "
    "through, such as [255,255,255]."
)
_METHODS = {True: "INTEGER_ACCURATE", False: "INTEGER_FAST"}
_GREY_RAMP = b"PLTE" + np.arange(256, dtype=np.uint8).repeat(3).tobytes()
_INDEX_PALETTE = (768).to_bytes(4) + _GREY_RAMP + zlib.crc32(_GREY_RAMP).to_bytes(4)


@traced_once
def decode_image(encoded: tf.Tensor, channels: int, accurate_jpeg: bool) -> tf.Tensor:
    """uint8 [H, W, channels]. Alpha is dropped, and an animation gives its first frame."""
    start = tf.strings.substr(encoded, 0, 2)
    pixels = tf.cond(
        start == jpeg.START,
        lambda: tf.io.decode_jpeg(encoded, channels, dct_method=_METHODS[accurate_jpeg]),
        lambda: tf.cond(
            start == b"\x89P", lambda: tf.io.decode_png(encoded, channels), lambda: _rarer_format(encoded, channels)
        ),
    )
    return tf.ensure_shape(pixels, [None, None, channels])


@traced_once
def decode_window(
    file: tf.Tensor, window: tf.Tensor, blocks: tf.Tensor, channels: int, accurate: bool, in_part: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The `window` [[left, top], [right, bottom]] of a JPEG file, shrunk by a factor of `blocks`; and that factor."""
    height, width, stored_channels = tf.unstack(tf.io.extract_jpeg_shape(file))
    shrinks = (height * width > jpeg.LARGE) & (stored_channels <= 3)
    level = tf.reduce_sum(tf.cast(shrinks & tf.reduce_all(blocks[:, None] % jpeg.RATIOS[1:] == 0, 0), tf.int32))
    ratio = tf.gather(jpeg.RATIOS, level)
    start, end, size = tf.unstack(-(-tf.concat([swapped(window), [[height, width]]], 0) // ratio))
    # Down to the last row, since only there does the op fail on damage, and that must not depend on the draw.
    corner, crop = jpeg.crop_around(start, end + size * [1, 0], size, jpeg.MARGIN if in_part else size)
    decode = functools.partial(tf.io.decode_and_crop_jpeg, file, crop, channels, dct_method=_METHODS[accurate])
    pixels = tf.switch_case(level, [functools.partial(decode, ratio=each) for each in jpeg.RATIOS])
    return cut(pixels, start - corner, end - start), ratio


def swapped(pairs: tf.Tensor) -> tf.Tensor:
    """x and y as row and column, or back. With `[::-1]` on a size, TensorFlow's optimiser logs an error."""
    return tf.reverse(pairs, [-1])


def cut(pixels: tf.Tensor, corner: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The (height, width) `size` from (top, left) `corner` on. Slicing in two dimensions is the faster."""
    channels = pixels.shape[-1]
    rows = tf.slice(tf.reshape(pixels, [tf.shape(pixels)[0], -1]), corner * [1, channels], size * [1, channels])
    return tf.reshape(rows, [*tf.unstack(size, 2), channels])


@traced_once
def over_background(pixels: tf.Tensor, encoded: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
    """A file's decoded pixels, laid over a colour where the file is transparent."""
    start = tf.strings.substr(encoded, 0, 2)

    def with_alpha() -> tf.Tensor:
        alpha = tf.cast(_alpha(encoded), tf.float32) / 255
        return to_uint8(background + (tf.cast(pixels, tf.float32) - background) * alpha)

    may_have_alpha = (start == b"\x89P") | (start == b"RI")  # PNG and WebP
    return tf.ensure_shape(tf.cond(may_have_alpha, with_alpha, lambda: pixels), pixels.shape)


@traced_once
def without_alpha(pixels: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor:
    """A file's decoded pixels, unless they are nothing without its transparency."""

    def is_flat(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(values == values[:1, :1])

    start = tf.strings.substr(encoded, 0, 2)
    blank = tf.cond((start == b"\x89P") | (start == b"RI"), lambda: is_flat(pixels[:2]), lambda: False)
    blank = tf.cond(blank, lambda: is_flat(pixels), lambda: False)
    with tf.control_dependencies(
        check(tf.cond(blank, lambda: is_flat(_alpha(encoded)), lambda: True), None, ONLY_IN_ALPHA)
    ):
        return tf.identity(pixels)


def _alpha(encoded: tf.Tensor) -> tf.Tensor:
    """uint8 [H, W, 1] of a PNG or WebP file. It is 255 where the file has none."""
    stored = tf.cond(
        tf.strings.substr(encoded, 0, 2) == b"\x89P",
        lambda: tf.io.decode_png(encoded, 4),
        lambda: tf.ensure_shape(tf.io.decode_image(encoded, 0, expand_animations=False), [None, None, None]),
    )
    return tf.reduce_min(stored[..., 3:], -1, keepdims=True)


@traced_once
def decode_mask(png: tf.Tensor) -> tf.Tensor:
    """uint8 [H, W]. A palette gives its indices, not its colours."""
    has_palette = tf.strings.substr(png, 25, 1) == b"\x03"
    return tf.io.decode_png(tf.cond(has_palette, lambda: _with_index_palette(png), lambda: png), 1)[..., 0]


def _with_index_palette(png: tf.Tensor) -> tf.Tensor:
    """The op cannot return indices, so the file gets a palette in which colour i is the grey level i."""
    before = tf.strings.length(tf.raw_ops.StringSplitV2(input=[png], sep=b"PLTE", maxsplit=1).values[0]) - 4
    length = tf.reduce_sum(octets(png, before + 2, 2) * [256, 1])
    after = tf.strings.substr(png, before + length + 12, tf.strings.length(png))
    return tf.strings.join([tf.strings.substr(png, 0, before), _INDEX_PALETTE, after])


def _rarer_format(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    """GIF, BMP and WebP, which the op gives only in the channels that they are stored in."""
    stored = tf.ensure_shape(tf.io.decode_image(encoded, 0, expand_animations=False), [None, None, None])
    rgb = tf.cond(tf.shape(stored)[2] == 1, lambda: _bmp_colors(encoded, stored[..., 0]), lambda: stored[..., :3])
    if channels == 3:
        return rgb
    return to_uint8(tf.reduce_sum(tf.cast(rgb, tf.float32) * [0.299, 0.587, 0.114], -1, keepdims=True))


def _bmp_colors(bmp: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """The op ignores the palette of an 8-bit BMP, which follows the header."""
    palette = octets(bmp + bytes(1024), 14 + octets(bmp, 14, 1)[0], 1024)
    return tf.gather(tf.cast(tf.reshape(palette, [256, 4])[:, 2::-1], tf.uint8), tf.cast(indices, tf.int32))


def octets(data: tf.Tensor, start: object, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(tf.strings.substr(data, start, count), tf.uint8), tf.int32)

"""Files whose numbers are data and no picture: PNG and TIFF, read without any scaling."""

from __future__ import annotations

import io
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import check
from feedline.base.tracing import traced_once
from feedline.errors import ConfigError, RecordError
from feedline.render.decode.header import starts_with
from feedline.render.decode.stock import decode_mask, octets

_WIDTH, _HEIGHT = 256, 257  # TIFF's tags
_ENTRIES = 8  # tags are sorted, and those two come early
_ARRAY = r'(?s)\C*?\{"shape": \[(\d{1,9}), (\d{1,9}), (\d{1,9})\]\C*'  # how tifffile describes what it was given
_PALETTE = 3  # PNG's colour type
_CHANNELS = (
    "it has {} channels, where {} are declared. Set `channels`; a `class_map` that is coded in colours needs `colors`."
)
TOO_NARROW = "it holds the value {}, which %s cannot hold. Set a wider `dtype`."


def is_tiff(file: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(tf.strings.substr(file, 0, 4) == [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"])


def stored_size(file: tf.Tensor, field: str | None = None, channels: int | None = 1) -> tuple[tf.Tensor, tf.Tensor]:
    """(height, width) of a PNG or TIFF file of so many channels, from its header."""
    tiff = is_tiff(file)
    problem = "its {} bytes are no PNG or TIFF file. Store it as one of those: lossy formats change the values."
    check(tiff | (tf.strings.substr(file, 0, 4) == b"\x89PNG"), field, problem, tf.strings.length(file))
    size = tf.cond(
        tiff, lambda: _tiff_size(file, channels or 1), lambda: _numbers(_bytes_at(file, 16, 8), 4, True)[::-1]
    )
    height, width = tf.unstack(tf.cast(tf.minimum(size, tf.int32.max), tf.int32), 2)
    return height, width


@traced_once
def decode_png(png: tf.Tensor, dtype: tf.DType, channels: int) -> tf.Tensor:
    """[H, W, channels]. A palette gives its indices as one channel, and its colours as three."""
    bits, color_type = tf.unstack(octets(png, 24, 2), 2)

    def eight_bits() -> tf.Tensor:
        return _in_channels(tf.io.decode_png(png, 0), channels)

    def fewer_bits() -> tf.Tensor:  # which the op stretches to 255
        levels = tf.io.decode_png(png, 1) // tf.cast(255 // (2**bits - 1), tf.uint8)
        return _in_channels(levels, channels)

    def sixteen_bits() -> tf.Tensor:
        values = _in_channels(tf.io.decode_png(png, 0, tf.uint16), channels)
        if dtype == tf.uint8:
            check(tf.reduce_max(values) <= 255, None, TOO_NARROW % dtype.name, tf.reduce_max(values))
        return values

    def palette() -> tf.Tensor:
        return decode_mask(png)[..., None] if channels == 1 else _in_channels(tf.io.decode_png(png, 3), channels)

    branches = [lambda way=way: tf.cast(way(), dtype) for way in (eight_bits, fewer_bits, sixteen_bits, palette)]
    chosen = tf.where(color_type == _PALETTE, 3, tf.where(bits == 16, 2, tf.where(bits < 8, 1, 0)))
    return tf.ensure_shape(tf.switch_case(chosen, branches), [None, None, channels])


def decode_tiff(tiff: bytes, dtype: Any, channels: int) -> np.ndarray:
    """[H, W, channels] from the first page, from a page for each channel, or from one for each row of pixels."""
    try:
        import imagecodecs  # noqa: F401  (for compressed files)
        import tifffile
    except ImportError:
        raise ConfigError("TIFF files need `pip install 'feedline[tiff]'`.") from None
    try:
        with tifffile.TiffFile(io.BytesIO(tiff)) as file:
            page = file.pages.first
            bands = (
                len(file.pages) if page.samplesperpixel == 1 and len(file.pages) == channels else page.samplesperpixel
            )
            if bands != channels and file.is_shaped and file.series[0].shape[1:] == (page.imagelength, channels):
                stored = file.series[0].asarray()
            elif bands != channels:
                raise RecordError(_CHANNELS.format(bands, channels))
            else:
                pages = [each.asarray() for each in file.pages[: channels // page.samplesperpixel]]
                stored = np.moveaxis(pages[0], page.axes.index("S"), -1) if "S" in page.axes else np.stack(pages, -1)
    except (ValueError, RuntimeError, LookupError, OSError, TypeError) as error:
        raise RecordError(f"its TIFF file cannot be decoded: {error}.") from None
    with np.errstate(invalid="ignore"):
        values = stored.astype(dtype)
    if values.dtype.kind != "f" and (values != stored).any():
        raise RecordError((TOO_NARROW % values.dtype.name).format(stored[values != stored][0]))
    return values


def _in_channels(values: tf.Tensor, channels: int) -> tf.Tensor:
    """Without alpha, unless that is asked for. Grey that was saved as RGB counts as one channel."""
    stored = tf.shape(values)[2]
    colors = stored - (1 - stored % 2)

    def is_grey() -> tf.Tensor:
        return tf.reduce_all(values[..., :3] == values[..., :1])

    fits = (stored == channels) | (colors == channels)
    fits = tf.cond(fits, lambda: fits, is_grey) if channels == 1 else fits
    with tf.control_dependencies(check(fits, None, _CHANNELS, colors, channels)):
        return values[..., :channels]


@traced_once
def _tiff_size(tiff: tf.Tensor, channels: int) -> tf.Tensor:
    size = tf.cond(
        starts_with(tf.strings.substr(tiff, 0, 4), r"II\+|MM\0\+"), *(partial(_page_size, tiff, n) for n in (8, 4))
    )
    if channels == 1:
        return size
    # tifffile stores an array [H, W, channels] that looks like no picture as H pages of W × channels.
    head = tf.strings.substr(tiff, 0, 1024)
    shape = tf.where(
        tf.strings.regex_full_match(head, _ARRAY), tf.strings.regex_replace(head, _ARRAY, r"\1 \2 \3"), "0 0 0"
    )
    shape = tf.strings.to_number(tf.raw_ops.StringSplitV2(input=[shape], sep=" ").values, tf.int64)
    by_rows = tf.reduce_all(shape[1:] == size) & (shape[2] == channels) & (shape[0] != channels)
    return tf.ensure_shape(tf.where(by_rows, shape[:2], size), [2])


def _page_size(tiff: tf.Tensor, word: int) -> tf.Tensor:
    """`word` is the bytes of an offset: 4, or 8 in a BigTIFF."""
    big, length = tf.strings.substr(tiff, 0, 1) == b"M", 4 + 2 * word
    directory = tf.clip_by_value(_numbers(_bytes_at(tiff, word, word), word, big)[0], 0, tf.int32.max - 8)
    start = tf.cast(directory, tf.int32) + (2 if word == 4 else 8)  # after the number of entries
    entries = tf.reshape(_bytes_at(tiff, start, length * _ENTRIES), [_ENTRIES, length])
    tags, types = (_numbers(entries[:, at : at + 2], 2, big) for at in (0, 2))
    short, long, whole = (_numbers(entries[:, -word:][:, :width], width, big) for width in (2, 4, word))
    values = tf.where(types == 3, short, tf.where(types == 4, long, whole))
    return tf.gather(values, [tf.argmax(tags == _HEIGHT), tf.argmax(tags == _WIDTH)])


def _bytes_at(file: tf.Tensor, start: Any, count: int) -> tf.Tensor:
    """With zeros past the end."""
    part = tf.strings.substr(file, tf.minimum(start, tf.strings.length(file)), count)
    return tf.cast(tf.io.decode_raw(part + bytes(count), tf.uint8)[:count], tf.int64)


def _numbers(data: tf.Tensor, width: int, big_endian: Any) -> tf.Tensor:
    weights = 256 ** np.arange(width, dtype=np.int64)
    return tf.reduce_sum(tf.reshape(data, [-1, width]) * tf.where(big_endian, weights[::-1], weights), 1)

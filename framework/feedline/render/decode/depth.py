"""Pictures in PNG files of 16 bits, which often use only the lower 10, 12 or 14."""

from __future__ import annotations

import tensorflow as tf

from feedline.base.tensors import check
from feedline.errors import RecordError
from feedline.render.decode.header import starts_with

_DARK = 2**14
_UNUSED_BITS = (
    "its brightest value is {}, so it would be nearly black as a picture of 16 bits. Set `pixels.bits` to the bits "
    "that your pictures use, such as 12, or to 16 if this one is just dark."
)


def check_range(file: tf.Tensor, field: str) -> None:
    """Decoders keep the upper 8 bits of 16. The record is bad if that is plainly not meant."""

    def brightest() -> tf.Tensor:
        return tf.reduce_max(_decoded(file, 3, field))

    value = tf.cond(_is_deep(file), brightest, lambda: tf.constant(0))
    check((value == 0) | (value >= _DARK), field, _UNUSED_BITS, value)


def in_eight_bits(file: tf.Tensor, bits: int, field: str) -> tf.Tensor:
    """The file, or in place of one of 16 bits a PNG in which the largest number of `bits` bits is white."""

    def scaled() -> tf.Tensor:
        values = _decoded(file, 0, field)
        channel = tf.range(channels := tf.shape(values)[2])
        white = tf.where((channel == channels - 1) & (channels % 2 == 0), 2**16 - 1, 2**bits - 1)  # alpha uses all
        brightest = tf.reduce_max(values, [0, 1])
        check(brightest <= white, field, f"it holds the value {{}}, which is above `pixels.bits={bits}`.", brightest)
        return tf.io.encode_png(tf.cast((values * 255 + white // 2) // white, tf.uint8), compression=0)

    return tf.cond(_is_deep(file), scaled, lambda: file)


def _is_deep(file: tf.Tensor) -> tf.Tensor:
    return starts_with(tf.strings.substr(file, 0, 25), r"\CPNG\C{20}\x10")


def _decoded(png: tf.Tensor, channels: int, field: str) -> tf.Tensor:
    try:
        return tf.cast(tf.io.decode_png(png, channels, tf.uint16), tf.int32)
    except tf.errors.OpError:  # only when run eagerly
        raise RecordError("it cannot be decoded: the image is cut off or damaged.", field) from None

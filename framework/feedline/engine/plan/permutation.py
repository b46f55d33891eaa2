"""A keyed permutation that needs no memory."""

from __future__ import annotations

import tensorflow as tf

from feedline.base.tracing import traced_once

_ROUNDS = 40


@traced_once
def permute(places: tf.Tensor, size: tf.Tensor, secret: tf.Tensor, backwards: bool) -> tf.Tensor:
    """A keyed permutation of the numbers below `size`: the swap-or-not shuffle of Hoang, Morris and Rogaway.

    TensorFlow's `index_shuffle` is no permutation at some sizes. Stored resume states depend on this function.
    """

    def swap(turn: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        turn_secret = scramble(secret + (_ROUNDS - 1 - turn if backwards else turn))  # each swap undoes itself
        partners = (turn_secret % size - places) % size
        return turn + 1, tf.where(scramble(turn_secret + tf.maximum(places, partners)) < 0, partners, places)

    return tf.while_loop(lambda turn, _: turn < _ROUNDS, swap, (tf.constant(0, tf.int64), places))[1]


def scramble(value: tf.Tensor) -> tf.Tensor:
    """Scramble int64s, with the multipliers of SplitMix64."""
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        value = tf.bitwise.bitwise_xor(value, tf.bitwise.right_shift(value, 31)) * (multiplier - 2**64)
    return value

"""Losses that several heads share. Each gives one value for each row."""

from __future__ import annotations

import tensorflow as tf


def row_sums(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, list(range(1, values.shape.rank)))


def peak_loss(heat: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """CenterNet's focal loss, per peak. Cells near a peak are punished less for firing."""
    peaks = tf.cast(heat == 1, tf.float32)
    focus = (peaks + (1 - heat) ** 4) * tf.square(peaks - tf.sigmoid(logits))
    return row_sums(focus * tf.nn.sigmoid_cross_entropy_with_logits(peaks, logits)) / tf.maximum(row_sums(peaks), 1.0)

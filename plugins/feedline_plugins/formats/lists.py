"""Tables from the lists that records store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

import feedline


def or_filled(values: tf.Tensor, length: Any, value: Any = 0) -> tf.Tensor:
    """A stored list, or `length` times the value where the record lacks it. Text is filled with empty strings."""
    return feedline.pad_or_clip(values, [tf.where(tf.size(values) == 0, length, tf.size(values))], value)


def same_lengths(stored: Mapping[str, tf.Tensor]) -> None:
    """Check that all keys hold as many entries as the first."""
    keys = list(stored)
    lengths = tf.concat([tf.shape(each) if each.shape.rank == 1 else tf.shape(each)[:1] for each in stored.values()], 0)
    problem = f"it has {{}} entries, but {keys[0]!r} has {{}}. Store as many under each key."
    feedline.check(lengths == (first := lengths[0]), keys, problem, lengths, first)


def columns(parsed: Mapping[str, tf.Tensor], keys: Sequence[str]) -> tf.Tensor:
    """[N, len(keys)] from lists that must be equally long."""
    same_lengths({key: parsed[key] for key in keys})
    return tf.stack([parsed[key] for key in keys], 1)


def rows_of(parsed: Mapping[str, tf.Tensor], key: str, width: int) -> tf.Tensor:
    """A stored list of finite numbers as [N, width]."""
    values = parsed[key]
    problem = f"it has {{}} values, which is no multiple of {width}."
    feedline.check(tf.size(values) % width == 0, key, problem, tf.size(values))
    feedline.check(tf.math.is_finite(tf.reduce_sum(values)), key, "it holds NaN or infinity. Leave those entries out.")
    return tf.reshape(values, [-1, width])

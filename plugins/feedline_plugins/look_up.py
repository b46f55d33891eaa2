"""Finding values in constant lists. A lookup table would be a resource, which a plugin cannot hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf


def among(values: tf.Tensor, allowed: Sequence[Any]) -> tf.Tensor:
    """Whether each value is one of `allowed`."""
    return tf.reduce_any(values[..., None] == tf.constant(list(allowed), values.dtype), -1)


def places_in(known: Sequence[Any], values: tf.Tensor) -> tf.Tensor:
    """int32 [N]: where each value stands in `known`, whose entries all differ, or `len(known)` if nowhere."""
    return tf.minimum(tf.unique(tf.concat([list(known), values], 0)).idx[len(known) :], len(known))


def look_up(texts: tf.Tensor, ids: Mapping[str, int]) -> tf.Tensor:
    """int32 [N]: each text's id, or -1."""
    return tf.gather([*ids.values(), -1], places_in(list(ids), texts))

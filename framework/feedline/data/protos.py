"""Writing `tf.train` records from plain values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf


def serialize(features: Mapping[str, Any], lists: Mapping[str, Sequence[Any]] | None = None) -> bytes:
    """An Example, or with `lists` a SequenceExample. Values are text, bytes, numbers, or lists or arrays of them."""
    context = tf.train.Features(feature={key: _feature(value) for key, value in features.items()})
    if lists is None:
        return tf.train.Example(features=context).SerializeToString(deterministic=True)
    steps = {key: tf.train.FeatureList(feature=list(map(_feature, values))) for key, values in lists.items()}
    message = tf.train.SequenceExample(context=context, feature_lists=tf.train.FeatureLists(feature_list=steps))
    return message.SerializeToString(deterministic=True)


def _feature(value: Any) -> tf.train.Feature:
    values = [value] if isinstance(value, str | bytes) else value
    if isinstance(values, list | tuple) and not values:
        return tf.train.Feature()  # parses as an empty list of any type
    if isinstance(values, list | tuple) and isinstance(values[0], str | bytes):
        return tf.train.Feature(bytes_list={"value": list(map(tf.compat.as_bytes, values))})
    numbers = np.ravel(values)
    if numbers.dtype.kind == "f":
        return tf.train.Feature(float_list={"value": numbers.tolist()})
    return tf.train.Feature(int64_list={"value": numbers.astype(np.int64).tolist()})

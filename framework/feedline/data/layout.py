"""The keys of a serialised record, read without a schema."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError


def features_of(record: bytes) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The context's features and the feature lists, or None if it is neither an Example nor a SequenceExample."""
    try:
        message = tf.train.SequenceExample.FromString(record)  # an Example is one without feature lists
    except (DecodeError, UnicodeDecodeError):
        return None
    context, lists = (
        dict(message.context.feature),
        {k: v.feature for k, v in message.feature_lists.feature_list.items()},
    )
    return (context, lists) if context or lists else None


def layout_of(record: bytes) -> str:
    """Equal for records with the same keys and types."""
    context, lists = features_of(record) or ({}, {})
    return repr([sorted((key, feature.WhichOneof("kind") or "") for key, feature in context.items()), sorted(lists)])

"""SequenceExamples, whose frames are read as if each were an Example."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

import feedline
from feedline_plugins.formats.od_api.classes import CLASS_ID, CLASS_TEXT
from feedline_plugins.formats.od_api.reading import Reading
from feedline_plugins.formats.od_api.writer import BOX_KEYS

IMAGE, ANNOTATED = "image/encoded", "region/is_annotated"
FRAME_KEYS = {
    **{key: key for key in (IMAGE, "image/source_id", ANNOTATED)},
    **{key: key.replace("image/object", "region") for key in BOX_KEYS},
    CLASS_ID: "region/label/index",
    CLASS_TEXT: "region/label/string",
    "image/object/weight": "region/label/confidence",
}
"""For each key of an Example, the feature list that holds it frame by frame. All other keys are in the context."""


def all_frames(record: feedline.Record, key: str, dtype: tf.DType) -> tf.RaggedTensor:
    return record.parse_sequence({}, {FRAME_KEYS[key]: dtype})[1][FRAME_KEYS[key]]


def read_frame(record: feedline.Record, spec: Mapping[str, Any], frame: Any) -> Reading:
    """One frame, with the context. With None as `frame`, it is drawn at random."""
    listed = {FRAME_KEYS[key]: kind for key, kind in spec.items() if key in FRAME_KEYS}
    context, lists = record.parse_sequence(
        {key: kind for key, kind in spec.items() if key not in FRAME_KEYS},
        {key: kind if isinstance(kind, tf.DType) else kind.dtype for key, kind in listed.items()},
    )
    frames = tf.cast(lists[IMAGE].nrows(), tf.int32)
    feedline.check(frames > 0, IMAGE, "it has no frames. Examples and SequenceExamples go together in `data.mix`.")
    frame = record.rng.integer(0, frames) if frame is None else frame
    feedline.check(frame < frames, IMAGE, "it has {} frames, so none for `format.frame={}`.", frames, frame)
    parsed = dict(context)
    for key, kind in listed.items():
        steps = tf.cast(lists[key].nrows(), tf.int32)
        problem = "it has {} steps for {} frames. Store one for each frame, empty if need be."
        feedline.check((steps == frames) | (steps == 0), key, problem, steps, frames)
        start, end = tf.unstack(tf.gather(lists[key].row_splits, tf.minimum([frame, frame + 1], steps)))
        values = lists[key].values[start:end]
        parsed[key] = values if isinstance(kind, tf.DType) else feedline.pad_or_clip(values, [1])[0]
    return Reading(record, parsed, FRAME_KEYS)

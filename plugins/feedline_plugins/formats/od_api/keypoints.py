"""The keypoints of a detection record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat

import feedline
from feedline_plugins.formats.label_map import LabelMap
from feedline_plugins.formats.lists import columns
from feedline_plugins.formats.od_api.reading import Reading
from feedline_plugins.formats.od_api.writer import BOX_KEYS
from feedline_plugins.formats.skeleton import (
    SkeletonOptions,
    pairs_by_name,
    per_instance,
    pixel_points,
    refuse_contradiction,
)
from feedline_plugins.look_up import look_up

_X, _Y, _VISIBILITY, _TEXT, _DEPTH, _DEPTH_WEIGHT = (
    f"image/object/keypoint/{name}" for name in ("x", "y", "visibility", "text", "z", "z/weights")
)
_DEPTHS = {"keypoint_depths": _DEPTH, "keypoint_depth_weights": _DEPTH_WEIGHT}


@dataclass(frozen=True, kw_only=True)
class KeypointOptions(SkeletonOptions):
    """The part of the format that reads keypoints."""

    keypoints: bool = False
    """Read `keypoints`. Any other keypoint option implies it. Where a record names its keypoints and the skeleton or
    the label map does too, each is placed by its name, and those with other names are dropped and counted."""
    keypoint_weights: tuple[NonNegativeFloat, ...] = ()
    """A weight for each kind of keypoint, which `keypoints_weights` holds where it is labelled. Unset: 1."""
    keypoint_depths: bool = False
    """Read `keypoint_depths` and `keypoint_depth_weights` too. They are 0 in a record that has none."""

    @property
    def has_keypoints(self) -> bool:
        stated = self.stated_count or self.pairs is not None or self.limbs or self.keypoint_weights
        return bool(self.keypoints or self.keypoint_depths or stated)

    def with_keypoints(self, data: feedline.Survey, label_map: LabelMap | None) -> Self:
        """The format with its skeleton, from the options, the label map or the data's names, and the first records."""
        if not self.has_keypoints:
            return self
        listed = {id: name for item in (label_map.items if label_map else ()) for id, name in item.keypoints}
        listed = listed if label_map else data.schema.class_names(_X)
        names = tuple(listed.get(id, f"keypoint {id}") for id in range(max(listed, default=-1) + 1))
        # Records that name their keypoints are put in the skeleton's order, so only the others must agree with it.
        by_place = self.skeleton and self.pairs is None and not self.keypoint_names
        if by_place and names and not _names_in(data):
            refuse_contradiction(str(self.skeleton), names)
        fits = not (self.skeleton or self.keypoint_names) and self.num_keypoints in (None, len(names))
        prepared = (replace(self, keypoint_names=names) if fits else self).with_skeleton(data, _count_in)
        if prepared.body.pairs is None and not prepared.body.names and (own := _names_in(data)):
            prepared = replace(prepared, body=replace(prepared.body, pairs=pairs_by_name(own[: prepared.body.count])))
        if len(self.keypoint_weights) not in (0, prepared.body.count):
            problem = f"has {len(self.keypoint_weights)} values for {prepared.body.count} keypoints."
            raise feedline.ConfigError(problem, "keypoint_weights")
        return prepared

    def keypoint_spec(self) -> dict[str, Any]:
        """What to parse."""
        if not self.has_keypoints:
            return {}
        depths = dict.fromkeys(_DEPTHS.values() if self.keypoint_depths else (), tf.float32)
        return {_X: tf.float32, _Y: tf.float32, _VISIBILITY: tf.int64, _TEXT: tf.string, **depths}

    def add_keypoints(self, example: feedline.Example, reading: Reading) -> feedline.Example:
        """The example, which must have its image and its instances, with the record's keypoints."""
        if not self.has_keypoints:
            return example
        points = columns(reading.parsed, [_X, _Y])
        total, instances, count = tf.shape(points)[0], example.length("instances"), self.body.count
        visibility = reading.optional(_VISIBILITY, total, 2, "keypoints")
        table = pixel_points(points, visibility, [_X, _Y, _VISIBILITY], example.size)
        depths = _DEPTHS if self.keypoint_depths else {}
        further = (reading.optional(key, total, 0, "keypoints", finite=False) for key in depths.values())
        table = tf.concat([table, *(each[:, None] for each in further)], 1)
        if self.body.names:
            texts = reading[_TEXT]
            table, dropped = tf.cond(
                tf.size(texts) > 0, lambda: _by_name(table, texts, instances, self.body.names), lambda: (table, 0)
            )
            example = example.count("dropped_keypoints", dropped)
        # A record with no keypoints at all holds unlabelled instances.
        table = tf.pad(table, [[0, tf.where(total == 0, instances * count, 0)], [0, 0]])
        table = per_instance(tf.ensure_shape(table, [None, 3 + len(depths)]), instances, count, _X)
        keypoints = self.body.keypoints(table[..., :3], weights=self.keypoint_weights or (1.0,) * count)
        extras = {name: feedline.Field(table[..., 3 + n], keypoints.axes) for n, name in enumerate(depths)}
        return example.set(keypoints=keypoints, **extras)


def keypoint_features(keypoints: Any, size: tuple[int, int], names: Sequence[str] = ()) -> dict[str, Any]:
    """For `feedline.serialize`. `keypoints` [N, K, 3] are in pixels of an image of (height, width) `size`."""
    x, y, visibility = np.reshape(keypoints, (-1, 3)).T
    features = {_X: x / size[1], _Y: y / size[0], _VISIBILITY: visibility.astype(int)}
    return features | ({_TEXT: list(names) * len(keypoints)} if names else {})


def _names_in(data: feedline.Survey) -> list[str]:
    return [name.decode(errors="replace") for name in data.schema.first_with(_TEXT)[_TEXT]]


def _count_in(record: feedline.Record) -> tf.Tensor:
    parsed = record.parse({_X: tf.float32, BOX_KEYS[0]: tf.float32})
    return tf.size(parsed[_X]) // tf.maximum(tf.size(parsed[BOX_KEYS[0]]), 1)


def _by_name(table: tf.Tensor, texts: tf.Tensor, instances: Any, names: Sequence[str]) -> tuple[tf.Tensor, tf.Tensor]:
    """The table's lines in the order of `names` for each instance, and how many labelled points had no place."""
    total, each = tf.shape(table)[0], tf.shape(table)[0] // tf.maximum(instances, 1)
    problem = "it has {} names for {} keypoints of {} objects. Store a name for each, and as many for every object."
    fits = (tf.size(texts) == total) & (each * instances == total)
    feedline.check(fits, _TEXT, problem, tf.size(texts), total, instances)
    parts = look_up(tf.reshape(texts, [total]), {name: part for part, name in enumerate(names)})
    problem = f"no name, such as {{!r}}, is among the config's: {', '.join(names[:3])} ... See `format.keypoint_names`."
    feedline.check(tf.reduce_any(parts >= 0), _TEXT, problem, texts[0])
    places = tf.where(parts < 0, -1, tf.range(total) // tf.maximum(each, 1) * len(names) + parts)
    lines = tf.math.unsorted_segment_max(tf.range(total), places, instances * len(names))  # negative if not stored
    dropped = tf.reduce_sum(tf.cast((parts < 0) & (table[:, 2] > 0), tf.int32))
    return tf.gather(tf.pad(table, [[1, 0], [0, 0]]), tf.maximum(lines, -1) + 1), dropped

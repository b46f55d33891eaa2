"""The format plugin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np
import tensorflow as tf
from google.protobuf import empty_pb2, message, unknown_fields

import feedline
from feedline_plugins.class_lists import ClassList, of_classes
from feedline_plugins.formats.lists import or_filled, rows_of, same_lengths
from feedline_plugins.formats.waymo.cameras import CameraName, read_camera
from feedline_plugins.formats.waymo.writer import demo_features
from feedline_plugins.lidar.fields import MASK, FromScene, Motion, WithFlow
from feedline_plugins.look_up import among

Lidar = Literal["TOP", "SIDE_LEFT", "SIDE_RIGHT", "FRONT", "REAR"]
Return = Literal["ri1", "ri2"]
Metadata = Literal["run_segment", "time_of_day", "location", "weather"]
Fields = dict[str, feedline.Field]

_CLASS_NAMES = dict(enumerate(("Unknown", "Vehicle", "Pedestrian", "Sign", "Cyclist")))
_TEXT = tf.io.FixedLenFeature([], tf.string, "")
_OFFSET = tf.io.FixedLenFeature([], tf.int64, 0)
_EACH = ("instances",)
_WHOLES = (
    "bboxes_3d_num_points",
    "detection_difficulties",
    "tracking_difficulties",
    "single_frame_detection_difficulties",
)


@dataclass(frozen=True)
class Waymo(feedline.Format):
    """Waymo Open Dataset frames as Lingvo's converter writes them. Parts that are left out are never parsed.

    Fields have Lingvo's names. Each camera is a view, and its fields start with its name, as in `FRONT_image`.
    The vehicle's `pose` is read if the first records have it.

    A batch has:

    - the features `points_xyz`, `points_feature` (intensity, elongation, no-label flag), `points_padding`,
      `num_points`, `pose` and `run_start_offset`;
    - for each camera, after its name: `image`, `image_shape`, `projection`, `intrinsics`, `extrinsics`, `pose`,
      `velocity`, `rolling_shutter_direction`, `pose_timestamp`, `shutter`, `camera_trigger_time` and
      `camera_readout_done_time`;
    - the labels `bboxes_3d`, `bboxes_3d_mask`, `unfiltered_bboxes_3d_mask`, `bboxes_3d_num_points`, `labels`, `speed`,
      `acceleration`, `detection_difficulties`, `tracking_difficulties` and `single_frame_detection_difficulties`;
    - with `keep_strings=true`: `run_segment`, `time_of_day`, `location`, `weather` and the label `label_ids`.

    `projection` is a 3×4 pinhole matrix, which ignores lens distortion and the rolling shutter. Speeds, accelerations
    and flow turn and scale with 3D steps, and `pose` still takes the moved points to the same world. The image shape
    and the shutter's direction describe the stored picture. The cameras' times are stored as float32, which resolves a
    present-day timestamp only to 128 seconds.
    """

    cameras: tuple[CameraName, ...] = ("FRONT",)
    """The cameras to read, with their pose, velocity, timing and calibration."""
    images: bool = True
    """Read those cameras' pictures."""
    intrinsics: bool = True
    """Give each camera's nine `intrinsics` beside its `projection`. They cannot follow a turn of the picture."""
    lidars: tuple[Lidar, ...] = get_args(Lidar)
    """The lidars whose points are joined, in this order, into `points_xyz` and `points_feature`."""
    returns: tuple[Return, ...] = get_args(Return)
    """The returns to take from each lidar."""
    flow: bool = False
    """Append each point's four stored scene-flow values to `points_feature`. The vector turns with 3D steps."""
    labels: bool = True
    """Read `bboxes_3d`, `labels`, the masks, difficulties, `speed` and `acceleration`."""
    label_filter: ClassList | None = None
    """Class names or ids. Other objects keep their rows, but get `bboxes_3d_mask` 0."""
    filters: dict[Metadata, list[str] | str] = field(default_factory=dict)
    """Keep only frames in which each named field has one of the given values, as in `{time_of_day: [Day]}`."""
    has_pose: bool = feedline.derived(True)

    def prepare(self, data: feedline.Survey) -> Self:
        if _is_native_frame(data.records()[0]):
            raise feedline.DataError(
                f"{data.files[0]} holds Waymo's own `Frame` messages, whose points are compressed range images. The "
                "format 'waymo' needs the tf.train.Examples that Lingvo's converter makes of them: run "
                "`lingvo/tasks/car/waymo/tools/generate_waymo_tf.py`, and set `data.files` to its output."
            )
        keys = data.schema.keys()
        # Records without Waymo's other keys must still fail for lack of a pose, or they would read as empty frames.
        is_waymo = any(key.startswith(("laser_", "camera_", "bboxes_3d")) for key in keys)
        return replace(self, has_pose="pose" in keys or not is_waymo)

    def source_id(self, record: feedline.Record) -> tf.Tensor:
        parsed = record.parse({"run_segment": _TEXT, "run_start_offset": _OFFSET})
        joined = tf.strings.join([parsed["run_segment"], tf.as_string(parsed["run_start_offset"])], "/")
        return tf.where(parsed["run_segment"] == "", "", joined)

    def rows(self, record: feedline.Record) -> tf.Tensor | None:
        if not self.filters:
            return None
        parsed = record.parse(dict.fromkeys(self.filters, _TEXT))
        passed = [among(parsed[key], np.atleast_1d(allowed).tolist()) for key, allowed in self.filters.items()]
        return tf.cast(tf.reduce_all(passed), tf.int32)

    def __call__(self, record: feedline.Record) -> feedline.Example:
        pose = {"pose": tf.io.FixedLenFeature([4, 4], tf.float32)} if self.has_pose else {}
        parsed = record.parse({**pose, "run_start_offset": _OFFSET, **dict.fromkeys(get_args(Metadata), _TEXT)})
        fields: Fields = {
            **{key: FromScene(parsed[key], role="feature") for key in pose},
            "run_start_offset": feedline.Field(parsed["run_start_offset"], role="feature"),
            **{key: feedline.Text(parsed[key]) for key in get_args(Metadata)},
            **(self._points(record) if self.lidars and self.returns else {}),
            **(self._labels(record) if self.labels else {}),
        }
        views: dict[str, feedline.View] = {}
        for name in self.cameras:
            camera, views[name] = read_camera(record, name, self.images, self.intrinsics)
            fields |= camera
        return feedline.Example(fields, views=views)

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        lasers = Waymo()._laser_keys()
        for number in range(count):
            features = demo_features(number, random, lasers)
            flows = {f"{key}_flow": np.zeros((len(features[key]), 4)) for key in lasers if self.flow}
            yield feedline.serialize(features | flows)

    def _laser_keys(self) -> list[str]:
        return [f"laser_{lidar}_{each}" for lidar in self.lidars for each in self.returns]

    def _points(self, record: feedline.Record) -> Fields:
        keys = self._laser_keys()
        parsed = record.parse(dict.fromkeys([*keys, *(f"{key}_flow" for key in keys if self.flow)], tf.float32))

        def laser(key: str) -> tf.Tensor:
            if not self.flow:
                return rows_of(parsed, key, 6)
            parts = {key: rows_of(parsed, key, 6), f"{key}_flow": rows_of(parsed, f"{key}_flow", 4)}
            same_lengths(parts)
            return tf.concat(list(parts.values()), 1)

        points = tf.concat([laser(key) for key in keys], 0)
        return {
            "points_xyz": feedline.Points3D(points[:, :3]),
            "points_feature": (WithFlow if self.flow else feedline.Field)(points[:, 3:], ("points",), role="feature"),
            "num_points": feedline.Length(of="points", role="feature"),
        }

    def _labels(self, record: feedline.Record) -> Fields:
        lists = {"labels": tf.int64, "label_ids": tf.string, **dict.fromkeys(_WHOLES, tf.int64)}
        parsed = record.parse({**lists, "bboxes_3d": tf.float32, "label_metadata": tf.float32})
        boxes, motion = rows_of(parsed, "bboxes_3d", 7), rows_of(parsed, "label_metadata", 4)
        ids = tf.cast(parsed["labels"], tf.int32)
        same_lengths({"labels": ids, "bboxes_3d": boxes, "label_metadata": motion})
        feedline.check(among(ids, list(_CLASS_NAMES)), "labels", "the id {} is none of Waymo's, 0 to 4.", ids)
        classes = feedline.Classes(ids, _EACH, names=_CLASS_NAMES, first=0, count=len(_CLASS_NAMES))
        plain = {
            MASK: tf.cast(of_classes(classes, self.label_filter, "label_filter"), tf.float32),
            "unfiltered_bboxes_3d_mask": tf.ones_like(ids, tf.float32),
            # Older versions of Lingvo's converter wrote fewer keys. It reads those that are missing as zeros.
            **{key: tf.cast(or_filled(parsed[key], tf.size(ids)), tf.int32) for key in _WHOLES},
        }
        return {
            "bboxes_3d": feedline.Boxes3D(boxes),
            "labels": classes,
            "speed": Motion(motion[:, :2], _EACH),
            "acceleration": Motion(motion[:, 2:], _EACH),
            "label_ids": feedline.Text(or_filled(parsed["label_ids"], tf.size(ids)), _EACH, role="label"),
            **{name: feedline.Field(value, _EACH) for name, value in plain.items()},
        }


def _is_native_frame(record: bytes) -> bool:
    """A Frame's field 2 is its timestamp. No Example or SequenceExample has a number there."""
    try:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(record))
    except message.DecodeError:
        return False
    return any(each.field_number == 2 and isinstance(each.data, int) for each in fields)

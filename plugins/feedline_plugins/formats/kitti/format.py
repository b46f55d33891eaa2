"""The format plugin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import pydantic
import tensorflow as tf

import feedline
from feedline_plugins.class_lists import ClassList, of_classes
from feedline_plugins.formats.kitti.writer import BOX_KEYS, CLASS_NAMES, demo_features
from feedline_plugins.formats.lists import or_filled, rows_of, same_lengths
from feedline_plugins.lidar.fields import MASK, FromScene, ToScene
from feedline_plugins.look_up import look_up

Fields = dict[str, feedline.Field]
_EACH = ("instances",)
_HAS_3D = "object/has_3d_info"
_BOX_3D = {"object/velo/bbox/xyz": 3, "object/velo/bbox/dim_xyz": 3, "object/velo/bbox/phi": 1}
_NO_BOX = (-1000.0, -1.0, -10.0)  # what KITTI stores under those keys for an object without a 3D box
_MATRICES: dict[str, tuple[type[feedline.Field], int]] = {  # each one's kind, and its rows of four values
    "velo_to_image_plane": (feedline.Camera, 3),
    "velo_to_camera": (FromScene, 4),
    "camera_to_velo": (ToScene, 4),
}
# For hard, moderate and easy: the least height in pixels, and the most occlusion and truncation.
_HEIGHT, _OCCLUSION, _TRUNCATION = np.array([[25, 25, 40], [2, 1, 0], [0.5, 0.3, 0.15]], np.float32)


@dataclass(frozen=True)
class Kitti(feedline.Format):
    """KITTI frames in Lingvo's layout, which `feedline convert kitti` writes. Parts that are off are never parsed.

    Fields have Lingvo's names. The target `lingvo_outputs` adds those that are derived from others.

    Records may be partial: without points they give none, and an object that is labelled in the image only gets no 3D
    box. With that target, a batch has:

    - the features `points_xyz`, `points_feature`, `points_padding`, `num_points`, `image`, the stored `height` and
      `width`, `velo_to_image_plane`, `velo_to_camera` and `camera_to_velo`;
    - the 3D labels `bboxes_3d`, `bboxes_3d_mask`, `unfiltered_bboxes_3d_mask`, `bboxes_3d_num_points`, `bboxes_td` and
      `bboxes_td_mask`;
    - the image's labels `bboxes`, `bboxes3d_proj_to_image_plane`, `bboxes3d_proj_mask` and `box_image_height`;
    - `labels`, `difficulties`, `occlusion`, `truncation`, `bboxes_padding` and `bboxes_count`, and with
      `keep_strings=true` also `source_id` and `texts`.

    `difficulties` and `box_image_height` describe the stored labels, whatever later happens to the picture.
    """

    id_keys = ("image/source_id",)

    image: bool = True
    """Read the left colour camera's `image`."""
    points: bool = True
    """Read `points_xyz`, and the reflectance as `points_feature`."""
    calibration: bool = True
    """Read those of `velo_to_image_plane`, `velo_to_camera` and `camera_to_velo` that the first records have."""
    labels: bool = True
    """Read `bboxes_3d`, `labels`, `difficulties`, the masks and what else is known of each object."""
    boxes_2d: bool = True
    """With `labels`, also give the boxes in the image as `bboxes`."""
    label_filter: ClassList | None = None
    """Class names or ids. Other objects keep their rows, but get `bboxes_3d_mask` 0 and `bboxes_padding` 1."""
    class_names: Annotated[tuple[str, ...], pydantic.Field(min_length=1)] = CLASS_NAMES
    """The name of each id from 0. An object of another name gets the id -1, and is counted."""
    matrices: tuple[str, ...] = feedline.derived(tuple(_MATRICES))

    def prepare(self, data: feedline.Survey) -> Self:
        keys = data.schema.keys()
        if not any(key.startswith(("object/", "pointcloud/", "transform/")) for key in keys):
            return self  # these are not KITTI's records, and must fail for lack of its matrices
        return replace(self, matrices=tuple(name for name in _MATRICES if f"transform/{name}" in keys))

    def __call__(self, record: feedline.Record) -> feedline.Example:
        number, text = tf.io.FixedLenFeature([1], tf.int64, [1]), tf.io.FixedLenFeature([], tf.string, "")
        parsed = record.parse({"image/source_id": text, "image/height": number, "image/width": number})
        fields: Fields = {
            "source_id": feedline.Text(parsed["image/source_id"], role="label"),
            "height": feedline.Field(parsed["image/height"], role="feature"),
            "width": feedline.Field(parsed["image/width"], role="feature"),
            **(_image(record) if self.image else {}),
            **(_points(record) if self.points else {}),
            **(_calibration(record, self.matrices) if self.calibration and self.matrices else {}),
            **(self._labels(record) if self.labels else {}),
        }
        # Without pixels the camera still has a canvas, for 2D steps and for the test of what it sees.
        height, width = (tf.cast(parsed[f"image/{side}"][0], tf.int32) for side in ("height", "width"))
        example = feedline.Example(fields, views={} if self.image else {"image": feedline.View.of((height, width))})
        if self.labels:
            return example.count("unknown_classes", tf.math.count_nonzero(fields["labels"].value < 0))
        return example

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        return (feedline.serialize(demo_features(number, random)) for number in range(count))

    def _labels(self, record: feedline.Record) -> Fields:
        wholes, reals = [_HAS_3D, "object/occlusion"], [*BOX_KEYS, "object/truncation"]
        parsed = record.parse(
            {
                "object/label": tf.string,
                **dict.fromkeys(wholes, tf.int64),
                **dict.fromkeys([*reals, *_BOX_3D], tf.float32),
            }
        )
        parsed |= _absent_lists(parsed)
        numbers = {key: tf.cast(parsed[key], tf.float32) for key in (*reals, *wholes)}
        parts = {key: rows_of(parsed, key, width) for key, width in _BOX_3D.items()}
        same_lengths({"object/label": parsed["object/label"], **numbers, **parts})
        table = tf.stack(list(numbers.values()), 1)
        feedline.check(tf.math.is_finite(table), list(numbers), "it holds {}. Store a finite number.", table)
        _, top, _, bottom, truncation, has_3d, occlusion = tf.unstack(table, axis=1)
        height, occlusion, truncation = ((value * has_3d) for value in (bottom - top, occlusion, truncation))
        met = (height[:, None] >= _HEIGHT) & (occlusion[:, None] <= _OCCLUSION) & (truncation[:, None] <= _TRUNCATION)
        classes = self._classes(parsed["object/label"])
        wanted = tf.cast(of_classes(classes, self.label_filter, "label_filter"), tf.float32)
        plain = {
            MASK: has_3d * wanted,
            "unfiltered_bboxes_3d_mask": has_3d,
            "difficulties": tf.reduce_sum(tf.cast(met, tf.int32), 1),
            "box_image_height": height,
            "occlusion": occlusion,
            "truncation": truncation,
            "bboxes_3d_num_points": tf.zeros_like(has_3d, tf.int32),
        }
        return {
            "bboxes_3d": feedline.Boxes3D(tf.concat(list(parts.values()), 1)),
            "labels": classes,
            **({"bboxes": feedline.Boxes(table[:, :4], drops=False)} if self.boxes_2d else {}),
            **{name: feedline.Field(value, _EACH) for name, value in plain.items()},
            "bboxes_padding": feedline.Field(1 - wanted, _EACH, pad_value=1),
            "bboxes_count": feedline.Length(of="instances"),
            "texts": feedline.Text(parsed["object/label"], _EACH, role="label"),
        }

    def _classes(self, texts: tf.Tensor) -> feedline.Classes:
        names = dict(enumerate(self.class_names))
        ids = look_up(texts, {name: id for id, name in names.items()})
        return feedline.Classes(ids, _EACH, names=names, first=0, count=len(names))


def _image(record: feedline.Record) -> Fields:
    key = "image/encoded"
    encoded = record.parse({key: tf.io.FixedLenFeature([], tf.string, "")})[key]
    feedline.check(encoded != b"", key, "it holds no image. Set `format.image=false` to read the other parts.")
    return {"image": record.image(encoded, key)}


def _points(record: feedline.Record) -> Fields:
    parsed = record.parse(dict.fromkeys(("pointcloud/xyz", "pointcloud/reflectance"), tf.float32))
    return {
        "points_xyz": feedline.Points3D(rows_of(parsed, "pointcloud/xyz", 3)),
        "points_feature": feedline.Field(rows_of(parsed, "pointcloud/reflectance", 1), ("points",), role="feature"),
        "num_points": feedline.Length(of="points", role="feature"),
    }


def _absent_lists(parsed: feedline.Tensors) -> feedline.Tensors:
    """Records with labels in the image only may lack the other lists. Their objects then have no 3D box."""
    count = tf.size(parsed["object/label"])
    found = {key: or_filled(parsed[key], count) for key in ("object/occlusion", "object/truncation")}
    flat = tf.reduce_all([tf.size(parsed[key]) == 0 for key in _BOX_3D]) & tf.reduce_all(parsed[_HAS_3D] == 0)
    lacking = tf.where(flat, count, 0)
    found[_HAS_3D] = or_filled(parsed[_HAS_3D], lacking)
    for (key, width), value in zip(_BOX_3D.items(), _NO_BOX, strict=True):
        found[key] = or_filled(parsed[key], lacking * width, value)
    return found


def _calibration(record: feedline.Record, names: tuple[str, ...]) -> Fields:
    kinds = {name: _MATRICES[name] for name in names}
    specs = {f"transform/{name}": tf.io.FixedLenFeature([rows, 4], tf.float32) for name, (_, rows) in kinds.items()}
    parsed = record.parse(specs)
    return {name: kind(parsed[f"transform/{name}"], role="feature") for name, (kind, _) in kinds.items()}

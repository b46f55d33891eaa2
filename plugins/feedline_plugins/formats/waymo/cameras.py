"""One camera of a Waymo frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

import feedline
from feedline_plugins.lidar.fields import FromScene, ToScene

CameraName = Literal["FRONT", "FRONT_LEFT", "FRONT_RIGHT", "SIDE_LEFT", "SIDE_RIGHT"]
TIMES = ("pose_timestamp", "shutter", "camera_trigger_time", "camera_readout_done_time")


@dataclass(frozen=True, eq=False)
class Intrinsics(feedline.Planar):
    """float32 [9]: fu, fv, cu, cv, and five terms of distortion. A mirrored picture has a negative focal length."""

    def placed(self, transform: feedline.Transform, view: feedline.View) -> tf.Tensor:
        if transform.form.name != "ALIGNED":
            raise feedline.ConfigError(
                "a camera's intrinsics cannot follow a step that turns or slants its picture. "
                "Set `format.intrinsics=false`, and use its `projection`, which can."
            )
        focal, center, distortion = tf.split(self.value, [2, 2, 5])
        return tf.concat([focal * tf.linalg.diag_part(transform.matrix)[:2], transform.apply(center), distortion], 0)


def read_camera(
    record: feedline.Record, name: str, image: bool, intrinsics: bool
) -> tuple[dict[str, feedline.Field], feedline.View]:
    """The camera's fields, each as `<name>_<field>`, and its view."""
    stored: dict[str, tuple[str, list[int], tf.DType]] = {
        **({"image": (f"image_{name}", [], tf.string)} if image else {}),
        "image_shape": (f"image_{name}_shape", [3], tf.int64),
        "pose": (f"image_{name}_pose", [4, 4], tf.float32),
        "velocity": (f"image_{name}_velocity", [6], tf.float32),
        **{time: (f"image_{name}_{time}", [], tf.float32) for time in TIMES},
        "intrinsics": (f"camera_{name}_intrinsics", [9], tf.float32),
        "extrinsics": (f"camera_{name}_extrinsics", [4, 4], tf.float32),
        "rolling_shutter_direction": (f"camera_{name}_rolling_shutter_direction", [], tf.int64),
    }
    parsed = record.parse({key: tf.io.FixedLenFeature(shape, dtype) for key, shape, dtype in stored.values()})
    values = {field: parsed[key] for field, (key, _, _) in stored.items()}
    shape = tf.cast(values["image_shape"], tf.int32)
    plain = {field: values[field] for field in ("velocity", *TIMES, "rolling_shutter_direction")}
    fields: dict[str, feedline.Field] = {
        **{field: feedline.Field(value, role="feature") for field, value in (plain | {"image_shape": shape}).items()},
        "pose": FromScene(values["pose"], role="feature"),
        "extrinsics": ToScene(values["extrinsics"], role="feature"),
        "projection": feedline.Camera(_projection(values["intrinsics"], values["extrinsics"]), view=name),
    }
    size: tuple[Any, Any] = shape[0], shape[1]
    if intrinsics:
        fields["intrinsics"] = Intrinsics(values["intrinsics"], role="feature", view=name)
    if image:
        fields["image"] = picture = record.image(values["image"], f"image_{name}", view=name)
        size = picture.upright_size
    return {f"{name}_{field}": value for field, value in fields.items()}, feedline.View.of(size)


def _projection(intrinsics: tf.Tensor, extrinsics: tf.Tensor) -> tf.Tensor:
    """A pinhole, without distortion. Waymo's cameras look along their own x, with y left and z up."""
    fu, fv, cu, cv = tf.unstack(intrinsics[:4])
    turned = tf.matmul(tf.stack([[cu, -fu, 0], [cv, 0, -fv], [1.0, 0, 0]]), extrinsics[:3, :3], transpose_b=True)
    return tf.concat([turned, -tf.matmul(turned, extrinsics[:3, 3:])], 1)

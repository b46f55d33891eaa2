"""The outputs of Lingvo's KITTI and Waymo extractors that are derived from others."""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow as tf

import feedline
from feedline_plugins.lidar.fields import MASK


@dataclass(frozen=True)
class LingvoOutputs(feedline.Target):
    """Complete a `kitti` or `waymo` batch as Lingvo's extractors give it, from whichever parts were read.

    Both get `points_padding`. KITTI gets `image` in [0, 1], `bboxes` as ymin, xmin, ymax, xmax, the top view
    `bboxes_td` with its mask, and each box's corners as pixels in `bboxes3d_proj_to_image_plane`. A corner that
    is behind the camera or belongs to no 3D box is (0, 0) there, and 0 in `bboxes3d_proj_mask`.
    """

    scale_image: bool = True
    """Turn KITTI's `image` into float32 in [0, 1]. False leaves uint8, as for the target `normalize`."""

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        features, labels = dict(features), dict(labels)
        if "num_points" in features:
            filler = tf.range(features["points_xyz"].shape[1]) >= features["num_points"][:, None]
            features["points_padding"] = tf.cast(filler, tf.float32)
        if "image" in features and self.scale_image:
            features["image"] = tf.cast(features["image"], tf.float32) / 255
        if "bboxes" in labels:
            labels["bboxes"] = tf.gather(labels["bboxes"], [1, 0, 3, 2], axis=-1)
        if "bboxes_padding" in labels:  # KITTI's labels
            center, half = tf.reverse(labels["bboxes_3d"][..., :2], [-1]), labels["bboxes_3d"][..., 4:2:-1] / 2
            labels |= {"bboxes_td": tf.concat([center - half, center + half], -1), "bboxes_td_mask": labels[MASK]}
            if "velo_to_image_plane" in features:
                labels |= _corners(feedline.Camera(features["velo_to_image_plane"][:, None]), labels)
        return features, labels


def _corners(camera: feedline.Camera, labels: feedline.Tensors) -> feedline.Tensors:
    pixels, in_front = camera.project(feedline.Boxes3D(labels["bboxes_3d"]).corners())
    valid = in_front & (labels["unfiltered_bboxes_3d_mask"][..., None] > 0)
    return {
        "bboxes3d_proj_to_image_plane": tf.where(valid[..., None], pixels, 0.0),
        "bboxes3d_proj_mask": tf.cast(valid, tf.float32),
    }

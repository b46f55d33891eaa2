"""Heads that find objects on a ground grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

import feedline
from feedline_plugins.lidar.fields import MASK
from feedline_plugins.lidar.grid import Grid
from feedline_plugins.models.backbone import backbone, find_target, model_input
from feedline_plugins.models.losses import peak_loss

_SURROUNDINGS = (-51.2, -51.2, -4.0, 51.2, 51.2, 4.0)
_FINE, _COARSE = Grid(_SURROUNDINGS, 0.4), Grid(_SURROUNDINGS, 1.6)
_RARE = -4.0  # every cell starts with this logit, since nearly all are empty


@dataclass(frozen=True)
class PointCells(feedline.Model):
    """Tells from raw points, for each 1.6-metre cell within 51 metres, which classes have a 3D box centre in it."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        inputs = {name: model_input(pipe, name) for name in ("points_xyz", "points_feature", "num_points")}
        classes = pipe.survey.field("labels", feedline.Classes).first + pipe.survey.class_count("labels")

        def raster(xyz: tf.Tensor, feature: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
            numbers = tf.where(tf.range(xyz.shape[1]) < count[:, None], _FINE.numbers(xyz), -1)
            sums = _FINE.spread(tf.concat([xyz[..., 2:], feature[..., :1], tf.ones_like(xyz[..., :1])], -1), numbers)
            return _summary(sums[..., :2], sums[..., 2:])

        features = backbone(_layer(raster, inputs, (*_FINE.shape, 3)), round(_COARSE.cell / _FINE.cell))
        return keras.Model(inputs, {"cells": _logits(features, classes)})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        logits = predictions["cells"]
        numbers = tf.where(labels[MASK] > 0, _COARSE.numbers(labels["bboxes_3d"][..., :3]), -1)
        wanted = tf.minimum(_COARSE.spread(tf.one_hot(labels["labels"], logits.shape[-1]), numbers), 1)
        return peak_loss(wanted, logits)


@dataclass(frozen=True)
class PillarCenters(feedline.Model):
    """Predicts the labels of `bev_centers` from the mean point of each of the `pillars`."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        grid = find_target(pipe, "pillars", "grid", "max_pillars").grid
        centers = find_target(pipe, "bev_centers", "grid", "ids")
        stride = round(centers.cell / grid.cell)
        if stride.bit_count() != 1 or tuple(stride * side for side in centers.grid.shape) != grid.shape:
            raise feedline.ConfigError("needs `bev_centers` on the pillars' range, with cells 2ⁿ times as wide.")
        inputs = {name: model_input(pipe, name) for name in ("pillar_points", "pillar_sizes", "pillar_cells")}

        def raster(points: tf.Tensor, sizes: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
            summary = _summary(tf.reduce_sum(points, 2)[..., 2:], tf.cast(sizes, points.dtype)[..., None])
            return grid.spread(summary, cells[..., 0] * grid.shape[1] + cells[..., 1])

        features = backbone(_layer(raster, inputs, (*grid.shape, inputs["pillar_points"].shape[-1] - 1)), stride)
        logits = _logits(features, len(centers.ids))
        outputs = {
            "center_logits": logits,
            "center_heatmap": keras.layers.Activation("sigmoid")(logits),
            "center_boxes": keras.layers.Conv2D(8, 1)(features),
        }
        return keras.Model(inputs, outputs)

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        mask = labels["center_mask"]
        errors = tf.reduce_sum(tf.abs(predictions["center_boxes"] - labels["center_boxes"]), -1) * mask
        boxes = tf.reduce_sum(errors, [1, 2]) / tf.maximum(tf.reduce_sum(mask, [1, 2]), 1)
        return peak_loss(labels["center_heatmap"], predictions["center_logits"]) + boxes / 4


def _layer(function: Callable[..., tf.Tensor], inputs: dict[str, Any], shape: tuple[int, ...]) -> Any:
    return keras.layers.Lambda(lambda each: feedline.keras.in_tensorflow(function, *each), shape)(list(inputs.values()))


def _summary(sums: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.concat([sums / tf.maximum(count, 1), tf.math.log1p(count)], -1)


def _logits(features: Any, classes: int) -> Any:
    return keras.layers.Conv2D(classes, 1, bias_initializer=keras.initializers.Constant(_RARE))(features)

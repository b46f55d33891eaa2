"""The head for plain boxes, on batches in the layouts of other systems."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import model_input
from feedline_plugins.models.box_cells import STRIDE, BoxCells


@dataclass(frozen=True)
class _RawPixelCells(BoxCells):
    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        image = model_input(pipe, "image")
        scaled = keras.layers.Rescaling(1 / 64, -2)(image)
        return keras.Model({"image": image}, super().build(pipe)({"image": scaled}))


@dataclass(frozen=True)
class OdApiCells(_RawPixelCells):
    """`box_cells` for the batches of the target `od_api`."""

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        cells, one_hot = predictions["cells"], labels["groundtruth_classes"]
        extent = tf.cast(tf.shape(cells)[1:3] * STRIDE, tf.float32)
        boxes = tf.gather(labels["groundtruth_boxes"] * tf.tile(extent, [2]), [1, 0, 3, 2], axis=-1)
        return super().loss({"boxes": boxes, "classes": tf.argmax(one_hot, -1, tf.int32)}, predictions)


@dataclass(frozen=True)
class LuminothCells(_RawPixelCells):
    """`box_cells` for the batches of the target `luminoth`."""

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        bboxes = labels["bboxes"]
        return super().loss({"boxes": tf.cast(bboxes[..., :4], tf.float32), "classes": bboxes[..., 4]}, predictions)

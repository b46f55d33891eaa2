"""The detector that learns from plain boxes, as YOLO's do."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import backbone, model_input
from feedline_plugins.models.losses import row_sums

_STRIDE, _MOST = 8, 100


@dataclass(frozen=True)
class BoxDistances(feedline.Model):
    """Tells for each 8-pixel cell the class of the smallest box over its centre, and how far that box's sides are."""

    default_metrics = {"coco": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        image = model_input(pipe, "image")
        ids = pipe.survey.field("classes", feedline.Classes).first + pipe.survey.class_count()
        features = backbone(image, _STRIDE)
        outputs = {
            name: keras.layers.Conv2D(count, 1, bias_initializer=keras.initializers.Constant(bias))(features)
            for name, count, bias in (("cell_logits", ids, -4.0), ("cell_log_distances", 4, 3.0))
        }
        return keras.Model({"image": image}, outputs)

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        centers, logits, logs = _cells(predictions)
        low, high = tf.split(labels["boxes"][:, None], 2, -1)
        distances = tf.concat([centers[:, None] - low, high - centers[:, None]], -1)  # [B, cells, instances, 4]
        covers = tf.reduce_min(distances, -1) > 0
        smallest = tf.argmin(tf.where(covers, tf.reduce_prod(high - low, -1), float("inf")), -1)
        inside = tf.cast(tf.reduce_any(covers, -1), tf.float32)[..., None]
        wanted = tf.one_hot(tf.gather(labels["classes"], smallest, batch_dims=1), logits.shape[-1]) * inside
        errors = tf.abs(logs - tf.math.log(tf.maximum(tf.gather(distances, smallest, batch_dims=2), 1.0))) * inside
        total = row_sums(tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)) + row_sums(errors) / 2
        return total / tf.maximum(row_sums(inside), 1.0)

    def decode(self, outputs: feedline.Tensors) -> feedline.Tensors:
        centers, logits, logs = _cells(outputs)
        before, after = tf.split(tf.exp(logs), 2, -1)
        boxes = tf.concat([centers - before, centers + after], -1)[:, :, None]
        boxes, scores, classes, count = tf.image.combined_non_max_suppression(
            boxes, tf.sigmoid(logits), _MOST, _MOST, iou_threshold=0.5, score_threshold=0.05, clip_boxes=False
        )
        return {"boxes": boxes, "classes": tf.cast(classes, tf.int32), "scores": scores, "num_instances": count}


def _cells(outputs: feedline.Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The cells in one list: their centres' x and y, their logits and their distances' logarithms."""
    maps = outputs["cell_logits"], outputs["cell_log_distances"]
    batch, rows, columns, _ = tf.unstack(tf.shape(maps[0]))
    centers = tf.stack(tf.meshgrid(tf.range(columns), tf.range(rows)), -1) * _STRIDE + _STRIDE // 2
    logits, logs = (tf.reshape(each, [batch, -1, each.shape[-1]]) for each in maps)
    return tf.cast(tf.reshape(centers, [-1, 2]), tf.float32), logits, logs

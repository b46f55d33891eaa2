"""The head for plain boxes."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import backbone, model_input

STRIDE = 16


@dataclass(frozen=True)
class BoxCells(feedline.Model):
    """Tells for each 16-pixel cell the class of the smallest box over its centre, or background."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        image = model_input(pipe, "image")
        ids = pipe.survey.field("classes", feedline.Classes).first + pipe.survey.class_count()
        logits = keras.layers.Conv2D(ids + 1, 1)(backbone(image, STRIDE))  # the last is background
        return keras.Model({"image": image}, {"cells": logits})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        logits = predictions["cells"]
        y, x = ((tf.range(tf.shape(logits)[axis], dtype=tf.float32)[:, None] + 0.5) * STRIDE for axis in (1, 2))
        left, top, right, bottom = tf.unstack(labels["boxes"][:, None, None], axis=-1)
        covers = ((left < x) & (x < right)) & ((top < y[:, None]) & (y[:, None] < bottom))
        smallest = tf.argmin(tf.where(covers, (right - left) * (bottom - top), float("inf")), -1)
        classes = tf.gather(labels["classes"], smallest, batch_dims=1)
        wanted = tf.where(tf.reduce_any(covers, -1), classes, logits.shape[-1] - 1)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits), [1, 2])

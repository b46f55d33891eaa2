"""The head for class maps."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.fields.class_map import ClassMap
from feedline_plugins.models.backbone import backbone, model_input
from feedline_plugins.models.losses import row_sums

_STRIDE = 4


@dataclass(frozen=True)
class PixelClasses(feedline.Model):
    """A score for each pixel and class of `class_map`, under a cross-entropy that leaves ignored pixels out."""

    default_metrics = {"mean_iou": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        image = model_input(pipe, "image")
        coarse = keras.layers.Conv2D(_class_count(pipe), 1)(backbone(image, _STRIDE))
        return keras.Model({"image": image}, {"class_map": _Enlarged()([coarse, image])})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        logits = predictions["class_map"]
        wanted = tf.one_hot(tf.cast(labels["class_map"], tf.int32), logits.shape[-1])  # all zeros for the ignore id
        return -row_sums(wanted * tf.nn.log_softmax(logits)) / tf.maximum(row_sums(wanted), 1.0)


class _Enlarged(keras.layers.Layer):
    """Maps at the size of an image, which under buckets is not static."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        return feedline.keras.in_tensorflow(lambda maps, image: tf.image.resize(maps, tf.shape(image)[1:3]), *inputs)

    def compute_output_shape(self, shapes: list[tuple]) -> tuple:
        maps, image = shapes
        return (*image[:3], maps[-1])


def _class_count(pipe: feedline.Pipeline) -> int:
    found = pipe.survey.field("class_map", ClassMap)
    if found.count is None:
        raise feedline.ConfigError("needs the number of classes. Set `format.num_classes` or `format.names`.")
    if 0 <= found.ignore < found.count:
        raise feedline.ConfigError(f"needs an ignore id that is no class, but it is {found.ignore}. `remap` it to 255.")
    return found.count

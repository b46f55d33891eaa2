"""The head for several crops of a picture without labels."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.models.backbone import backbone, model_input

_TEACHER, _STUDENT = 0.04, 0.1  # temperatures


@dataclass(frozen=True)
class SelfDistillation(feedline.Model):
    """Makes every crop of `views` give the answer that the first two give, under DINO's loss.

    It is a stand-in for DINO: the teacher is the network itself and no average of it, and the batch gives the centre.
    """

    outputs: PositiveInt = 64
    """How many answers there are to choose from."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        names = [name for name, found in pipe.fields.items() if isinstance(found, feedline.Image)]
        if len(names) < 2:
            raise feedline.ConfigError("needs several crops of each picture. Add the step `views`.")
        crop = keras.Input((None, None, 3))
        pooled = keras.layers.GlobalAveragePooling2D()(backbone(crop))
        shared = keras.Model(crop, keras.layers.Dense(self.outputs)(pooled))
        inputs = {name: model_input(pipe, name) for name in names}
        return keras.Model(inputs, {f"logits_{number}": shared(inputs[name]) for number, name in enumerate(names)})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        logits = [tf.math.l2_normalize(predictions[f"logits_{number}"], -1) for number in range(len(predictions))]
        center = tf.reduce_mean(logits[:2], [0, 1])
        losses = [
            tf.nn.softmax_cross_entropy_with_logits(
                tf.stop_gradient(tf.nn.softmax((own - center) / _TEACHER)), other / _STUDENT
            )
            for own in logits[:2]
            for other in logits
            if other is not own
        ]
        return tf.reduce_mean(losses, 0)

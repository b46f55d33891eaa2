"""The head for sound without labels."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import model_input

_CONTEXT = 32


@dataclass(frozen=True)
class NextSample(feedline.Model):
    """Predicts every 32nd sample of a waveform from those before it. The loss is the mean absolute error."""

    feature: str = "audio"
    """The waveform."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        given = model_input(pipe, self.feature)
        sound = keras.layers.Reshape((-1, 1))(given)
        before, wanted = keras.layers.Cropping1D((0, 1))(sound), keras.layers.Cropping1D((_CONTEXT, 0))(sound)
        hidden = keras.layers.Conv1D(32, _CONTEXT, strides=_CONTEXT, activation="tanh")(before)
        wanted = keras.layers.MaxPooling1D(1, strides=_CONTEXT)(wanted)
        error = keras.layers.Subtract()([keras.layers.Dense(1)(hidden), wanted])
        return keras.Model({self.feature: given}, {"error": error})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(predictions["error"]), [1, 2])

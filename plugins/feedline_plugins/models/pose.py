"""The head for the keypoints of one instance."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import backbone, model_input

_TARGETS = ("heatmaps", "simcc_x", "simcc_y", "coordinates")


@dataclass(frozen=True)
class Pose(feedline.Model):
    """Tells for each keypoint how likely each place is, shaped like the target `heatmaps`, `simcc` or `coordinates`.

    Its predictions go to that target's `decode` as they are.
    """

    default_metrics = {"coco": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        labels = pipe.finished_specs[0][1]
        shapes = {name: tuple(labels[name].shape[1:]) for name in _TARGETS if name in labels}
        if not shapes:
            raise feedline.ConfigError("needs the target `heatmaps`, `simcc` or `coordinates`.")
        image = model_input(pipe, "image")
        count = pipe.survey.field("keypoints", feedline.Keypoints).value.shape[0]
        # The image may come on any scale: the hourglass reader only subtracts a mean.
        even = keras.layers.LayerNormalization(axis=(1, 2, 3), center=False, scale=False)(image)
        features = backbone(even, stride=8 if min(image.shape[1:3]) >= 128 else 2)
        logits = keras.layers.Conv2DTranspose(count, 4, strides=2, padding="same")(features)
        return keras.Model({"image": image}, {name: _Readout(name, shape)(logits) for name, shape in shapes.items()})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        losses = []
        for name, found in predictions.items():
            wanted = labels[name]
            if name == "coordinates":
                losses.append(tf.reduce_sum(tf.abs(wanted - found), -1))
                continue
            wanted = wanted[:, -1] if wanted.shape.rank == 5 else wanted
            places = [1, 2] if name == "heatmaps" else [2]
            wanted = wanted / tf.maximum(tf.reduce_sum(wanted, places, keepdims=True), 1e-3)
            losses.append(tf.reduce_sum(wanted * (tf.math.log(wanted + 1e-12) - tf.math.log(found + 1e-12)), places))
        return tf.reduce_mean(tf.add_n(losses) * labels.get("keypoints_weights", 1.0), 1)


class _Readout(keras.layers.Layer):
    """From logits [B, rows, columns, K] to one target's prediction."""

    def __init__(self, target: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._target, self._shape = target, shape

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        return feedline.keras.in_tensorflow(self._read, logits)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], *(self._shape[-3:] if self._target == "heatmaps" else self._shape))

    def _read(self, logits: tf.Tensor) -> tf.Tensor:
        if self._target == "heatmaps":
            logits = tf.image.resize(logits, self._shape[-3:-1])
            return tf.exp(logits - tf.reduce_logsumexp(logits, [1, 2], keepdims=True))
        if self._target != "coordinates":
            return _along(logits, 2 if self._target == "simcc_x" else 1, self._shape[-1])
        places = (tf.range(64, dtype=tf.float32) + 0.5) / 64
        return tf.stack([tf.reduce_sum(_along(logits, axis, 64) * places, -1) for axis in (2, 1)], -1)


def _along(logits: tf.Tensor, axis: int, cells: int) -> tf.Tensor:
    """[B, K, cells]: the probabilities along one axis of the picture."""
    line = tf.image.resize(tf.reduce_logsumexp(logits, 3 - axis)[:, None], (1, cells))[:, 0]
    return tf.nn.softmax(tf.transpose(line, [0, 2, 1]))

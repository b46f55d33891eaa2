"""The head for oriented boxes."""

from __future__ import annotations

from dataclasses import dataclass

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.detectors import Centernet
from feedline_plugins.models.losses import row_sums


@dataclass(frozen=True)
class OrientedCenters(Centernet):
    """The head `centernet` with angles, for the target `oriented_centers`. Its predictions suit the decoder."""

    default_metrics = {"oriented_ap": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        if "center_angles" not in pipe.finished_specs[0][1]:
            raise feedline.ConfigError("needs the target `oriented_centers`. Add `target.oriented_centers={}`.")
        return super().build(pipe)

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        weights, errors = labels["center_weights"], tf.abs(predictions["center_angles"] - labels["center_angles"])
        angles = row_sums(errors * weights[..., None]) / tf.maximum(row_sums(weights), 1.0)
        return super().loss(labels, predictions) + angles

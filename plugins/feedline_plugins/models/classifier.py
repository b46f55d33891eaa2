"""The head for the classes of a row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import backbone, model_input


@dataclass(frozen=True)
class Classifier(feedline.Model):
    """Tells the class of a picture or a spectrogram. The label is an id, or a weight for each class.

    Where a row may have several classes, each is learned by itself, and the metric is `mean_ap`.
    """

    feature: str = "image"
    """What it looks at: [height, width, channels], a clip of those, or [frames, bands]."""
    label: str = "classes"
    """What it learns."""
    several: bool = feedline.derived(False)

    @property
    def default_metrics(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"mean_ap" if self.several else "accuracy": {}}

    def prepare(self, data: feedline.Survey) -> Self:
        classes = data.fields.get(self.label, data.fields.get("classes"))  # a target may have renamed them
        return replace(self, several=isinstance(classes, feedline.Classes) and classes.several)

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        given = picture = model_input(pipe, self.feature)
        if len(given.shape) not in (3, 4, 5):
            raise feedline.ConfigError(f"must be a picture, a clip or a spectrogram, but is {given.shape}.", "feature")
        if len(given.shape) == 5:  # frames become channels
            picture = keras.layers.Reshape((*given.shape[2:4], -1))(keras.layers.Permute((2, 3, 1, 4))(given))
        if len(given.shape) == 3:
            # Bands become channels: unlike an object, a sound changes its meaning when it moves up or down.
            levels = keras.layers.LayerNormalization(center=False, scale=False, epsilon=1.0)(given)
            picture = keras.layers.Reshape((-1, 1, given.shape[-1]))(levels)
        pooled = keras.layers.GlobalAveragePooling2D()(backbone(picture))
        return keras.Model({self.feature: given}, {"logits": keras.layers.Dense(self._outputs(pipe))(pooled)})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        wanted, logits = labels[self.label], predictions["logits"]
        if wanted.shape.rank == 1:
            return tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits)
        if self.several:
            return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), -1)
        return tf.nn.softmax_cross_entropy_with_logits(wanted, logits)

    def decode(self, outputs: feedline.Tensors) -> feedline.Tensors:
        return {self.label: (tf.sigmoid if self.several else tf.nn.softmax)(outputs["logits"])}

    def _outputs(self, pipe: feedline.Pipeline) -> int:
        labels = pipe.finished_specs[0][1]
        if self.label not in labels:
            raise feedline.ConfigError(feedline.unknown("label", self.label, labels), "label")
        spec = labels[self.label]
        if spec.shape.rank != (2 if spec.dtype.is_floating else 1):
            raise feedline.ConfigError(f"must hold one class for each row, but is {spec.shape}.", "label")
        if spec.dtype.is_floating:
            return int(spec.shape[1])
        return pipe.survey.field(self.label, feedline.Classes).first + pipe.survey.class_count(self.label)

"""The heads for anchors, centre points and box masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

import feedline
from feedline_plugins.models.backbone import backbone, find_target, model_input
from feedline_plugins.models.losses import peak_loss, row_sums
from feedline_plugins.targets.boxes.anchors import IGNORED

_MASK_STRIDE = 4


@dataclass(frozen=True)
class Retinanet(feedline.Model):
    """Classes and boxes for the target `anchors`, under a focal and a Huber loss. Its predictions suit the decoder."""

    default_metrics = {"coco": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        target, image = find_target(pipe, "anchors", "all_levels", "per_cell", "ids"), model_input(pipe, "image")
        features, outputs = backbone(image, 2 ** target.levels[0]), {}
        for level in target.all_levels:
            if level > target.levels[0]:
                features = keras.layers.Conv2D(32, 3, strides=2, padding="same", activation="relu")(features)
            logits = _ByAnchor(target.per_cell)(_head(features, target.per_cell * len(target.ids), bias=-4.0))
            outputs[f"anchor_logits_{level}"] = logits
            outputs[f"anchor_classes_{level}"] = keras.layers.Activation("sigmoid")(logits)
            outputs[f"anchor_boxes_{level}"] = _ByAnchor(target.per_cell)(_head(features, target.per_cell * 4))
        return keras.Model({"image": image}, outputs)

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        total = positives = tf.constant(0.0)
        for level in (name.rpartition("_")[2] for name in predictions if name.startswith("anchor_logits_")):
            classes, logits = labels[f"anchor_classes_{level}"][..., None], predictions[f"anchor_logits_{level}"]
            wanted = tf.one_hot(classes[..., 0], logits.shape[-1])
            focus = (0.75 - 0.5 * wanted) * tf.square(wanted - tf.sigmoid(logits))
            focal = focus * tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
            error = tf.abs(predictions[f"anchor_boxes_{level}"] - labels[f"anchor_boxes_{level}"])
            huber = tf.where(error < 0.1, 5 * tf.square(error), error - 0.05)
            total += row_sums(tf.where(classes == IGNORED, 0.0, focal)) + row_sums(tf.where(classes >= 0, huber, 0.0))
            positives += row_sums(tf.cast(classes >= 0, tf.float32))
        return total / tf.maximum(positives, 1.0)

    def decode(self, outputs: feedline.Tensors) -> feedline.Tensors:
        return _without_logits(outputs)


@dataclass(frozen=True)
class Centernet(feedline.Model):
    """Heatmaps, offsets and sizes for the target `centernet`. Its predictions suit the decoder."""

    default_metrics = {"coco": {}}  # noqa: RUF012

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        target, image = find_target(pipe, "centernet", "stride", "min_overlap", "ids"), model_input(pipe, "image")
        if target.stride.bit_count() != 1:
            raise feedline.ConfigError(f"needs a stride that is a power of two, but the target's is {target.stride}.")
        features = backbone(image, target.stride)
        logits = _head(features, len(target.ids), bias=-4.0)
        outputs = {
            "center_logits": logits,
            "center_heatmaps": keras.layers.Activation("sigmoid")(logits),
            "center_offsets": _head(features, 2, bias=0.5),
            "center_sizes": keras.layers.Activation("exponential")(_head(features, 2, bias=1.5)),
        }
        if "center_angles" in pipe.finished_specs[0][1]:
            outputs["center_angles"] = _head(features, 2)
        return keras.Model({"image": image}, outputs)

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        heat, logits, weights = labels["center_heatmaps"], predictions["center_logits"], labels["center_weights"]
        offsets = tf.abs(predictions["center_offsets"] - labels["center_offsets"])
        sizes = tf.abs(tf.math.log((predictions["center_sizes"] + 1) / (labels["center_sizes"] + 1)))
        boxes = row_sums((offsets + 2 * sizes) * weights[..., None]) / tf.maximum(row_sums(weights), 1.0)
        return peak_loss(heat, logits) + boxes

    def decode(self, outputs: feedline.Tensors) -> feedline.Tensors:
        return _without_logits(outputs)


@dataclass(frozen=True)
class BoxMasks(feedline.Model):
    """A map of foreground logits, which is compared with the target `box_masks` inside each true box."""

    def build(self, pipe: feedline.Pipeline) -> keras.Model:
        image = model_input(pipe, "image")
        return keras.Model({"image": image}, {"foreground": _head(backbone(image, _MASK_STRIDE), 1)})

    def loss(self, labels: feedline.Tensors, predictions: feedline.Tensors) -> tf.Tensor:
        masks, logits = labels["box_masks"], predictions["foreground"][..., 0]
        left, top, right, bottom = tf.split(labels["boxes"] / _MASK_STRIDE, 4, -1)
        down = _interpolation(top, bottom, masks.shape[2], tf.shape(logits)[1])
        across = _interpolation(left, right, masks.shape[3], tf.shape(logits)[2])
        cut = tf.einsum("bniw,bnjw->bnij", tf.einsum("bnih,bhw->bniw", down, logits), across)
        each = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(masks, cut), [2, 3])
        real = tf.cast(right > left, tf.float32)[..., 0]
        return row_sums(each * real) / tf.maximum(row_sums(real), 1.0)


class _ByAnchor(keras.layers.Layer):
    """Splits the channels among a cell's anchors. Unlike `Reshape`, it takes the open sizes of buckets."""

    def __init__(self, anchors: int) -> None:
        super().__init__()
        self.anchors = anchors

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return feedline.keras.in_tensorflow(lambda each: tf.stack(tf.split(each, self.anchors, -1), -2), maps)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (*shape[:-1], self.anchors, shape[-1] // self.anchors)


def _without_logits(outputs: feedline.Tensors) -> feedline.Tensors:
    """Only the loss reads them."""
    return {name: value for name, value in outputs.items() if "logits" not in name}


def _head(features: Any, channels: int, bias: float = 0.0) -> Any:
    weights, biases = keras.initializers.RandomNormal(stddev=0.01), keras.initializers.Constant(bias)
    return keras.layers.Conv2D(channels, 3, padding="same", kernel_initializer=weights, bias_initializer=biases)(
        features
    )


def _interpolation(low: tf.Tensor, high: tf.Tensor, count: int, cells: tf.Tensor) -> tf.Tensor:
    """[..., count, cells]: linear weights at the centres of equal parts. XLA has no `crop_and_resize`."""
    places = low + (high - low) * (tf.range(count, dtype=tf.float32) + 0.5) / count - 0.5
    return tf.nn.relu(1 - tf.abs(places[..., None] - tf.cast(tf.range(cells), tf.float32)))

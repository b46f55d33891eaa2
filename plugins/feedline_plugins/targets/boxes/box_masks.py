"""Instance masks at a small, fixed size, as Mask R-CNN learns them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.targets.boxes.detection import picture_panel
from feedline_plugins.targets.decoders import as_tensor, numpy_if_eager
from feedline_plugins.targets.from_labels import _FromLabels


@dataclass(frozen=True)
class BoxMasks(_FromLabels):
    """Each instance's mask, cut to its box and sampled at the nearest pixel: `box_masks`, float32 [N, *size]."""

    size: feedline.Size = (28, 28)
    """[height, width]."""
    masks: str = "masks"
    """The field of masks."""
    boxes: str = "boxes"
    """The field of boxes."""
    keep_full: bool = False
    """Also send the masks at the picture's size. They take a byte for each pixel of each instance, padding too."""
    canvas: tuple[int, int] = feedline.derived()

    def prepare(self, data: feedline.Survey) -> Self:
        if data.field(self.masks, feedline.Masks).axes != data.field(self.boxes, feedline.Boxes).axes:
            raise feedline.ConfigError(f"needs one mask for each box in {self.boxes!r}.", "masks")
        return replace(self, canvas=data.canvas)

    def unrendered(self) -> tuple[str, ...]:
        return super().unrendered() + (() if self.keep_full else (self.masks,))

    def __call__(self, example: feedline.Example) -> feedline.Example:
        masks = example.find(feedline.Masks)[self.masks]
        left, top, right, bottom = tf.split(example.field(self.boxes).value, 4, -1)
        rows = _samples(top, bottom, self.size[0], self.canvas[0])
        columns = _samples(left, right, self.size[1], self.canvas[1])
        cut = masks.at(example, rows, columns)
        example = example.set(box_masks=feedline.Field(cut, masks.axes))
        return example if self.keep_full else example.without(self.masks)

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        return features, {**labels, "box_masks": tf.cast(labels["box_masks"] > 0, tf.float32)}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any], size: tuple[int, int] | None = None) -> dict[str, Any]:
        """uint8 `masks` [B, N, height, width]: 1 where `box_masks`, stretched over its box, is above one half.

        `size` is that of the picture that the boxes lie on: give it for boxes in source pixels, and under buckets.
        """
        small, boxes = (as_tensor(predictions[name], tf.float32) for name in ("box_masks", self.boxes))
        height, width = map(int, self.canvas if size is None else size)
        masks = _pasted(tf.reshape(small, [-1, *small.shape[-2:]]), tf.reshape(boxes, [-1, 4]), height, width)
        masks = tf.reshape(masks, tf.concat([tf.shape(boxes)[:-1], [height, width]], 0))
        return {"masks": tf.ensure_shape(masks, [*boxes.shape[:-1], height, width])}

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        if "box_masks" in labels:
            overlay = np.zeros((*self.canvas, 4))
            for number, mask in enumerate(self.decode(labels)["masks"].reshape(-1, *self.canvas)):
                if mask.any():
                    overlay[mask > 0] = (*panels.color(number), 0.7)
            picture_panel(panels, "box_masks", self.canvas)
            panels.picture("box_masks", overlay)


def _samples(low: tf.Tensor, high: tf.Tensor, count: int, side: int) -> tf.Tensor:
    """The pixels at the centres of `count` equal parts of each interval."""
    places = low + (high - low) * ((np.arange(count, dtype=np.float32) + 0.5) / count)
    return tf.clip_by_value(tf.cast(places, tf.int32), 0, side - 1)


@tf.function(autograph=False, reduce_retracing=True)
def _pasted(small: tf.Tensor, boxes: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """One mask at a time, since all at once as floats could take gigabytes."""

    def paste(each: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        mask, (left, top, right, bottom) = each[0], tf.unstack(each[1], 4)
        down, across = _stretch(top, bottom, tf.shape(mask)[0], height), _stretch(left, right, tf.shape(mask)[1], width)
        return tf.cast(tf.matmul(down @ mask, across, transpose_b=True) > 0.5, tf.uint8)

    with tf.device("CPU:0"):  # a GPU would multiply in TF32
        return tf.map_fn(paste, (small, boxes), fn_output_signature=tf.uint8)


def _stretch(low: tf.Tensor, high: tf.Tensor, cells: tf.Tensor, side: int) -> tf.Tensor:
    """[side, cells]: each pixel's linear weights on the cells that span the interval, or zeros outside it."""
    centers, count = tf.range(side, dtype=tf.float32)[:, None] + 0.5, tf.cast(cells, tf.float32)
    places = tf.clip_by_value((centers - low) * tf.math.divide_no_nan(count, high - low) - 0.5, 0.0, count - 1)
    return tf.where((centers >= low) & (centers < high), tf.nn.relu(1 - tf.abs(places - tf.range(count))), 0.0)

"""Instance masks at a small, fixed size, as Mask R-CNN learns them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.targets.detection import picture_panel


@dataclass(frozen=True)
class BoxMasks(feedline.Target):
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

    def __call__(self, example: feedline.Example) -> feedline.Example:
        masks = example.field(self.masks, feedline.Masks)
        left, top, right, bottom = tf.split(example.field(self.boxes).value, 4, -1)
        rows = _samples(top, bottom, self.size[0], self.canvas[0])
        columns = _samples(left, right, self.size[1], self.canvas[1])
        lead = len(masks.axes)
        cut = tf.gather(
            tf.gather(masks.value, rows, axis=lead, batch_dims=lead), columns, axis=lead + 1, batch_dims=lead
        )
        example = example.set(box_masks=feedline.Field(cut, masks.axes))
        return example if self.keep_full else example.without(self.masks)

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        return features, {**labels, "box_masks": tf.cast(labels["box_masks"] > 0, tf.float32)}

    def decode(self, predictions: Mapping[str, Any], size: tuple[int, int] | None = None) -> dict[str, Any]:
        """uint8 `masks` [B, N, height, width]: 1 where `box_masks`, stretched over its box, is above one half.

        `size` is that of the picture that the boxes lie on: give it for boxes in source pixels, and under buckets.
        """
        small, boxes = (np.asarray(predictions[name], np.float32) for name in ("box_masks", self.boxes))
        masks = np.zeros((*boxes.shape[:-1], *(size or self.canvas)), np.uint8)
        for at in np.ndindex(boxes.shape[:-1]):
            _paste(small[at], boxes[at], masks[at])
        return {"masks": masks}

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


def _paste(small: np.ndarray, box: np.ndarray, mask: np.ndarray) -> None:
    low, high = box.reshape(2, 2)
    first, end = np.clip(np.ceil([low - 0.5, high - 0.5]), 0, mask.shape[::-1]).astype(int)
    if (end > first).all():
        scale = small.shape[::-1] / (high - low)
        to_small = np.column_stack([np.diag(scale), (first + 0.5 - low) * scale - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        stretched = cv2.warpAffine(small, to_small, (end - first).tolist(), None, flags, cv2.BORDER_REPLICATE)
        mask[first[1] : end[1], first[0] : end[0]] = stretched > 0.5

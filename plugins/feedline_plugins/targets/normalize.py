"""From uint8 pixels to what a network takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

import feedline


@dataclass(frozen=True)
class Normalize(feedline.Target):
    """Replace an image by float32 `(pixels - mean) / std`. The defaults are ImageNet's."""

    mean: float | tuple[float, ...] = (123.675, 116.28, 103.53)
    """On the scale 0 to 255: one value, or one for each channel."""
    std: PositiveFloat | tuple[PositiveFloat, ...] = (58.395, 57.12, 57.375)
    """Likewise."""
    field: str = "image"
    """The feature to normalise."""

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        image = features[self.field]
        for option, values in ("mean", self.mean), ("std", self.std):
            if np.size(values) not in (1, image.shape[-1]):
                raise feedline.ConfigError(f"has {np.size(values)} values for {image.shape[-1]} channels.", option)
        mean, std = np.array(self.mean, np.float32), np.array(self.std, np.float32)
        return {**features, self.field: (tf.cast(image, tf.float32) - mean) * (1 / std)}, labels

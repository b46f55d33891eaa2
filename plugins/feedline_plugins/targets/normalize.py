"""From uint8 pixels to what a network takes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

import feedline


@dataclass(frozen=True)
class Normalize(feedline.Target):
    """Replace an image, or any other raster, by float32 `(values - mean) / std`. The defaults are ImageNet's."""

    mean: float | tuple[float, ...] = (123.675, 116.28, 103.53)
    """On the scale of the values, which is 0 to 255 for an image: one number, or one for each channel."""
    std: PositiveFloat | tuple[PositiveFloat, ...] = (58.395, 57.12, 57.375)
    """Likewise."""
    field: str = "image"
    """The feature or label to normalise. A pattern such as `image*` stands for several."""
    no_data: float | None = None
    """A value that marks missing data. It becomes 0, as NaN always does."""

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        own = [self._named(side) for side in (features, labels)]
        if not any(own):
            raise feedline.ConfigError(feedline.unknown("field", self.field, [*features, *labels]), "field")
        made = [
            {name: self._normalized(side[name]) for name in names}
            for side, names in zip((features, labels), own, strict=True)
        ]
        return {**features, **made[0]}, {**labels, **made[1]}

    def normalizes(self, features: Collection[str]) -> dict[str, tuple[Any, Any]]:
        plain = self.no_data is None and type(self).finish is Normalize.finish
        return dict.fromkeys(self._named(features) if plain else (), (self.mean, self.std))

    def _named(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name == self.field or fnmatchcase(name, self.field)]

    def _normalized(self, stored: tf.Tensor) -> tf.Tensor:
        for option, numbers in ("mean", self.mean), ("std", self.std):
            if np.size(numbers) not in (1, stored.shape[-1]):
                problem = f"has {np.size(numbers)} values for {stored.shape[-1]} channels. Give one, or one for each."
                raise feedline.ConfigError(problem, option)
        values = tf.cast(stored, tf.float32)
        normalized = (values - np.array(self.mean, np.float32)) * (1 / np.array(self.std, np.float32))
        if self.no_data is not None:
            normalized = tf.where(values == self.no_data, 0.0, normalized)
        return tf.where(tf.math.is_nan(values), 0.0, normalized) if stored.dtype.is_floating else normalized

"""Steps that need real pixels. Each costs a pass over them, but only in the rows where it is applied."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.augmentations.color.kernels import Compressing, Sharpening, Smoothing, covered
from feedline_plugins.augmentations.ranges import NonNegativeRange, PositiveRange, whole_numbers


@dataclass(frozen=True)
class Blur(feedline.Augmentation):
    """Gaussian blur."""

    sigma: NonNegativeRange = (0.1, 2.0)
    """The range of the standard deviation, in pixels of the present canvas."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        sigma, radius = rng.uniform(*self.sigma), math.ceil(3 * self.sigma[1])
        distances = np.arange(-radius, radius + 1, dtype=np.float32)
        kernel = tf.nn.softmax(-0.5 / tf.maximum(sigma * sigma, 1e-6) * distances**2)
        return example.filter(Smoothing(), kernel)


@dataclass(frozen=True)
class Sharpness(feedline.Augmentation):
    """Scale the picture's difference from a smoothed copy, as Pillow does."""

    factor: NonNegativeRange = (0.5, 2.0)
    """The range of the factor. Below 1 it softens."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.filter(Sharpening(), rng.uniform(*self.factor))


@dataclass(frozen=True)
class Noise(feedline.Augmentation):
    """Add Gaussian noise."""

    stddev: NonNegativeRange = (0.0, 10.0)
    """The range of the standard deviation, on the scale 0 to 255."""
    per_channel: bool = True
    """Draw for red, green and blue separately. False gives grey noise."""
    relative: bool = False
    """Scale the noise by each value, so that `stddev` holds for white and black stays black."""
    patch: PositiveRange | None = None
    """Only inside a square around a random point, whose side in pixels is drawn from this range."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        strength, seed = rng.uniform(*self.stddev), rng.seed()
        if self.patch:
            half, center = rng.uniform(*self.patch) / 2, rng.uniform(shape=[2]) * tf.stack(example.extent[::-1])
            box = tf.concat([center - half, center + half], 0)

        def noisy(pixels: tf.Tensor) -> tf.Tensor:
            values = tf.cast(pixels, tf.float32)
            noise = tf.random.stateless_normal([*example.size, 3 if self.per_channel else 1], seed) * strength
            if self.patch:
                noise *= tf.cast(covered(box[None], example.size), tf.float32)[..., None]
            return feedline.to_uint8(values + (noise * values / 255 if self.relative else noise))

        return example.map_pixels(noisy)  # no kernel, since NumPy cannot draw TensorFlow's numbers


@dataclass(frozen=True)
class JpegQuality(feedline.Augmentation):
    """Compress the picture as a JPEG and decode it again."""

    quality: Annotated[tuple[int, int], whole_numbers(0, 100)] = (50, 100)
    """The range of the quality."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return example.filter(Compressing(), rng.integer(self.quality[0], self.quality[1] + 1))

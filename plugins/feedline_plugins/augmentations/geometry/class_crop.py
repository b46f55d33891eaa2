"""A crop that looks at the class map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.augmentations.geometry.resize import fitted, letterboxed, place
from feedline_plugins.augmentations.ranges import PositiveRange
from feedline_plugins.fields.class_map import ClassMap

_THUMBNAIL, _SAMPLES = 128, 24  # the samples along each side of the whole map, and of one window


@dataclass(frozen=True)
class ClassCrop(feedline.Augmentation):
    """Scale jitter whose window avoids showing one class alone. In evaluation the picture is letterboxed.

    Of some random windows it takes the first in which no class has more than `max_share` of the pixels that are not
    ignored, or else the one that comes nearest. Shares are estimated from 24 × 24 pixels of each window.
    """

    scale: PositiveRange | None = (0.5, 2.0)
    """The range of the factor, after the picture is fitted into `size`. With null it keeps its scale, in evaluation
    too, which then takes the middle."""
    max_share: feedline.Fraction = 0.75
    """The most that one class should cover."""
    attempts: PositiveInt = 10
    """How many windows are drawn."""
    size: feedline.Size | None = None
    """[height, width]. Unset: `image_size`."""
    field: str = "class_map"
    """The class map to judge by."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        maps, size = example.find(ClassMap), self.size or example.image_size
        if self.field not in maps or maps[self.field].axes or maps[self.field].view != example.view:
            raise feedline.ConfigError(f"needs one class map on the picture, which {self.field!r} is not.", "field")
        scaled = fitted(example, size, rng.uniform(*self.scale)) if self.scale else tf.stack(example.extent)
        corners = tf.floor(tf.maximum(scaled - size + 1, 0) * rng.uniform(shape=[self.attempts, 2]))
        # Decoded here, so that judging the windows and the later render share one decode.
        example = example.set(**{self.field: maps[self.field].decode(example.row.renderer)})
        shares = self._largest_shares(example, corners / scaled, tf.minimum(size / scaled, 1))
        return place(example, scaled, size, tf.gather(corners, tf.argmin(tf.maximum(shares, self.max_share))))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        size, extent = self.size or example.image_size, tf.stack(example.extent)
        if self.scale:
            return letterboxed(example, size)
        return place(example, extent, size, tf.floor(tf.maximum(extent - size, 0) / 2))

    def _largest_shares(self, example: feedline.Example, corners: tf.Tensor, sides: Any) -> tf.Tensor:
        """The share of each window that its largest class covers. `corners` and `sides` are shares of the canvas.

        A window with only ignored pixels gets 2, so that it is chosen last.
        """
        small = place(example, (_THUMBNAIL, _THUMBNAIL), (_THUMBNAIL, _THUMBNAIL)).field(self.field, ClassMap)
        steps = (np.arange(_SAMPLES, dtype=np.float32) + 0.5) / _SAMPLES
        rows, columns = tf.unstack(tf.cast((corners[..., None] + sides[:, None] * steps) * _THUMBNAIL, tf.int32), 2, 1)
        places = tf.reshape(rows[:, :, None] * _THUMBNAIL + columns[:, None], [-1])
        ids, numbers = tf.unique(tf.cast(tf.gather(tf.reshape(small.value, [-1]), places), tf.int32))
        counts = tf.math.bincount(tf.reshape(numbers, [self.attempts, -1]), minlength=tf.size(ids), axis=-1)
        counts = tf.cast(tf.where(ids == small.ignore, 0, counts), tf.float32)
        total = tf.reduce_sum(counts, 1)
        return tf.where(total > 0, tf.reduce_max(counts, 1) / total, 2.0)

"""Objects of one picture on another."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

import feedline
from feedline_plugins.augmentations.mixes.mix import Mixing, partner_of_same_size


@dataclass(frozen=True)
class CopyPaste(Mixing):
    """Paste instances of another picture onto this one, cut out by their masks, as in Simple Copy-Paste.

    The other picture passes through the steps before this one, so put it after the scale jitter. Masks and keypoints
    under the pasted pixels are cleared, and upright boxes shrink to what is left of their mask. Labels of the
    whole row are blended by area, as in `mixup`.
    """

    chance: feedline.Fraction = 0.5
    """The probability with which each instance of the other picture is pasted. A crowd never is."""
    min_visible: feedline.Fraction = 0.1
    """An instance is dropped if less than this share of its mask is left."""
    field: str = "masks"
    """The masks of the instances."""
    crowd: str = "is_crowd"
    """The flags of crowds, where the format gives them."""

    partners: Literal["siblings", "dataset"] = dataclasses.field(default="dataset", kw_only=True)

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        masks = example.find(feedline.Masks).get(self.field)
        if masks is None or masks.axes != ("instances",) or masks.view != example.view:
            problem = (
                f"needs a mask for each instance in {self.field!r}. `format.load=[masks]` reads those of `od_api`."
            )
            raise feedline.ConfigError(problem, "field")
        other = self._chosen(partner_of_same_size(example, rng).settle(), rng)
        where = tf.reduce_max(other[self.field], 0) > 0
        return self._under(self.softened(example).settle(), where).paste(other, where)

    def _chosen(self, other: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        """The instances to paste. They are drawn first, so that only their masks need rendering."""
        chosen = rng.chance(self.chance, [other.length("instances")])
        if self.crowd in other:
            chosen &= ~tf.cast(other[self.crowd], tf.bool)
        other = other.take("instances", tf.where(chosen)[:, 0])
        other = other.set(**{self.field: other.field(self.field)})
        return other.take("instances", tf.where(tf.reduce_max(other[self.field], [1, 2]) > 0)[:, 0])

    def _under(self, example: feedline.Example, where: tf.Tensor) -> feedline.Example:
        masks = example.field(self.field, feedline.Masks)
        left = masks.value * tf.cast(~where, tf.uint8)
        before, after = (tf.math.count_nonzero(each, [1, 2], dtype=tf.float32) for each in (masks.value, left))
        changed: dict[str, object] = {self.field: masks}
        for name, boxes in example.find(feedline.Boxes).items():
            if (boxes.view, boxes.axes) == (masks.view, masks.axes):
                changed[name] = tf.where((after < before)[:, None], _around(left), example[name])
        return example.set(**changed).keep(
            "instances", (after == before) | (after >= tf.maximum(before * self.min_visible, 1))
        )


def _around(masks: tf.Tensor) -> tf.Tensor:
    """The boxes [N, 4] of masks that are not empty."""
    lines = [tf.reduce_max(masks, axis) > 0 for axis in (1, 2)]
    first = [tf.argmax(each, 1, tf.int32) for each in lines]
    end = [tf.shape(each)[1] - tf.argmax(each[:, ::-1], 1, tf.int32) for each in lines]
    return tf.cast(tf.stack([*first, *end], 1), tf.float32)

"""Steps that drop instances, each from all its fields at once, or change their classes."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat, NonNegativeInt

import feedline
from feedline_plugins.boxes import outlines
from feedline_plugins.class_lists import class_id, of_classes


@dataclass(frozen=True)
class FilterBoxes(feedline.Augmentation):
    """Drop the instances that the steps before have left too small or too hidden."""

    min_side: NonNegativeFloat = 2.0
    """The least width and height, in pixels of the present canvas."""
    min_area: NonNegativeFloat = 0.0
    """The least area, in its pixels."""
    min_visible: feedline.Fraction = 0.1
    """The least share of the box that crops must have left, since the last step that mixed rows or changed boxes."""
    field: str = "boxes"
    """The boxes to judge by."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        found = outlines(example, self.field)
        visible = example.find(feedline.Planar)[self.field].visible_share(example) >= self.min_visible - 1e-5
        sides = found.sides()
        large = tf.reduce_all(sides >= self.min_side, -1) & (tf.reduce_prod(sides, -1) >= self.min_area)
        return example.keep(_axis(found, self.field), large & visible)


@dataclass(frozen=True)
class FilterClasses(feedline.Augmentation):
    """Keep or drop instances by their class, given as ids or names. Ids stay as they are."""

    keep: tuple[int | str, ...] | None = None
    """Drop all but these."""
    drop: tuple[int | str, ...] = ()
    """Drop these."""
    chance: feedline.Fraction = 1.0
    """The probability with which each such instance is dropped. Below 1, evaluation drops none."""
    field: str = "classes"
    """The class ids."""

    relabels = True
    example_options = {"drop": [1]}  # noqa: RUF012

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        classes = example.field(self.field, feedline.Classes)
        dropped = of_classes(classes, self.drop, "drop") | ~of_classes(classes, self.keep, "keep")
        if self.chance < 1:
            dropped &= rng.chance(self.chance, tf.shape(dropped))
        return example.keep(_axis(classes, self.field), ~dropped)


@dataclass(frozen=True)
class RemapClasses(feedline.Augmentation):
    """Give classes other ids. The number of classes becomes that up to the highest id that is left."""

    mapping: dict[int | str, NonNegativeInt] = dataclasses.field(default_factory=dict)
    """The new id for each old id or name. Others stay."""
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    """Names for new ids. Others keep the name of the first class that has them."""
    field: str = "classes"
    """The class ids."""

    relabels = True
    example_options = {"mapping": {"2": 1}}  # noqa: RUF012

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        classes = example.field(self.field, feedline.Classes)
        if classes.soft:
            raise feedline.ConfigError("needs class ids, so it must come before the steps that mix rows.")
        mapping = {class_id(classes, old, "mapping"): new for old, new in self.mapping.items()}
        old, new = np.array(list(mapping.items()), classes.value.dtype.as_numpy_dtype).reshape(-1, 2).T
        ids = classes.value + tf.reduce_sum(tf.cast(classes.value[..., None] == old, old.dtype) * (new - old), -1)
        names = {mapping.get(id, id): name for id, name in sorted(classes.names.items(), reverse=True)} | self.names
        first, count = min([classes.first, *mapping.values()]), classes.count
        if count:
            count = max(mapping.get(id, id) for id in range(classes.first, classes.first + count)) - first + 1
        return example.set(**{self.field: replace(classes, value=ids, names=names, first=first, count=count)})


@dataclass(frozen=True)
class DropCrowds(feedline.Augmentation):
    """Drop the instances that carry a flag. The format must load it, as with `format.load=[is_crowd]`."""

    field: str = "is_crowd"
    """The flag, such as `is_crowd`, `group_of` or `difficult`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        flags = example.field(self.field, feedline.Field)
        return example.keep(_axis(flags, self.field), ~tf.cast(flags.value, tf.bool))


def _axis(found: feedline.Field, name: str) -> str:
    if len(found.axes) != 1:
        raise feedline.ConfigError(f"needs one entry for each instance, which {name!r} does not have.", "field")
    return found.axes[0]

"""Finding the 3D fields of an example, and the kinds that hold poses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.look_up import among

Kind = TypeVar("Kind", bound=feedline.Field)
ClassList = list[int | str]
MASK = "bboxes_3d_mask"


@dataclass(frozen=True, eq=False)
class FromScene(feedline.Field):
    """float32 [4, 4]: from the frame of the points to one that stays where it is, such as a camera's."""

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, value=tf.matmul(self.value, tf.linalg.inv(matrix)))


@dataclass(frozen=True, eq=False)
class ToScene(feedline.Field):
    """float32 [4, 4]: from a frame that stays where it is to that of the points."""

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, value=tf.matmul(matrix, self.value))


def name_of(example: feedline.Example, kind: type[feedline.Field]) -> str:
    """The name of the example's first field of a kind."""
    if not (found := example.find(kind)):
        raise feedline.ConfigError(f"needs a {kind.__name__} field, but the fields are: {', '.join(example.fields)}.")
    return next(iter(found))


def first(example: feedline.Example, kind: type[Kind]) -> Kind:
    """The example's first field of a kind, resolved."""
    return example.field(name_of(example, kind), kind)


def wanted_boxes(example: feedline.Example) -> tf.Tensor:
    """Which objects have a 3D box and passed the format's label filter."""
    known = first(example, feedline.Boxes3D).known()
    return known & (example.field(MASK).value > 0) if MASK in example else known


def class_ids(names: Mapping[int, str], wanted: Sequence[int | str], option: str = "classes") -> list[int]:
    """The ids of classes that are given by id, or by name in any letter case."""
    ids = {name.lower(): id for id, name in names.items()}
    for each in wanted:
        if (each.lower() not in ids) if isinstance(each, str) else (names and each not in names):
            raise feedline.ConfigError(feedline.unknown("class", each, names.values()), option)
    return [ids[each.lower()] if isinstance(each, str) else each for each in wanted]


def of_classes(classes: feedline.Classes, wanted: ClassList | None, option: str = "classes") -> tf.Tensor:
    """Whether each instance has one of the wanted classes. None wants all."""
    if wanted is None:
        return tf.ones_like(classes.value, tf.bool)
    return among(classes.value, class_ids(classes.names, wanted, option))


def rows_of(parsed: Mapping[str, tf.Tensor], key: str, width: int) -> tf.Tensor:
    """A stored list of finite numbers as [N, width]."""
    values = parsed[key]
    problem = f"it has {{}} values, which is no multiple of {width}."
    feedline.check(tf.size(values) % width == 0, key, problem, tf.size(values))
    feedline.check(tf.math.is_finite(tf.reduce_sum(values)), key, "it holds NaN or infinity. Leave those entries out.")
    return tf.reshape(values, [-1, width])


def same_lengths(stored: Mapping[str, tf.Tensor]) -> None:
    """Check that all keys hold as many entries as the first."""
    lengths, keys = tf.stack([tf.shape(value)[0] for value in stored.values()]), list(stored)
    problem = f"it has {{}} entries, but {keys[0]!r} has {{}}. Store one for each."
    feedline.check(lengths == lengths[0], keys, problem, lengths, lengths[0])


def inside_range(xyz: Sequence[tf.Tensor], limits: Sequence[float]) -> tf.Tensor:
    """Whether coordinates lie at or above `limits[:3]` and below `limits[3:]`."""
    x, y, z = (
        (value >= np.float32(low)) & (value < np.float32(high))
        for value, low, high in zip(xyz, limits[:3], limits[3:], strict=True)
    )
    return x & y & z

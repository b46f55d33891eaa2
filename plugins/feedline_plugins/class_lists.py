"""Options that name classes."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow as tf

import feedline
from feedline_plugins.look_up import among

ClassList = list[int | str]


def class_id(classes: feedline.Classes, given: int | str, option: str) -> int:
    """The id of a class that is given by id, or by name. Letter case matters only between names that differ in it."""
    exact = [id for id, name in classes.names.items() if name == given]
    alike = [id for id, name in classes.names.items() if isinstance(given, str) and name.lower() == given.lower()]
    if exact or len(alike) == 1:
        return (exact or alike)[0]
    if str(given).isdecimal() and not (classes.names and classes.count and int(given) >= classes.first + classes.count):
        return int(given)
    remedy = "" if classes.names else " Names need a label map."
    raise feedline.ConfigError(feedline.unknown("class", given, classes.names.values()) + remedy, option)


def of_classes(classes: feedline.Classes, wanted: Iterable[int | str] | None, option: str = "classes") -> tf.Tensor:
    """Whether each instance has one of the wanted classes. None wants all."""
    if wanted is None:
        return tf.ones_like(classes.value, tf.bool)
    return among(classes.value, [class_id(classes, each, option) for each in wanted])

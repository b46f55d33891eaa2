"""Stored class ids, for the formats whose config says what they mean."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

import feedline
from feedline_plugins.formats.label_map import LabelMap


@dataclass(frozen=True)
class ClassIds:
    names: Mapping[int, str]
    first: int
    count: int | None

    @staticmethod
    def of(label_map: str | None, first: int | None, count: int | None, listed: Mapping[int, str]) -> ClassIds:
        """What the config leaves unset follows from the label map or the `listed` names. Else ids start at 0."""
        names = LabelMap.read(label_map).names if label_map else listed
        first = min(names, default=0) if first is None else first
        return ClassIds(names, first, count or (max(names) - first + 1 if names else None))

    def field(self, ids: tf.Tensor, key: str, axes: tuple[str, ...] = (), several: bool = False) -> feedline.Classes:
        """The ids that were stored under `key`, checked. `several` makes a list of them a 0 or 1 for each class."""
        feedline.check(ids >= self.first, key, f"the id {{}} is below {self.first}. Check `first_class`.", ids)
        last = self.first + self.count - 1 if self.count else tf.int32.max
        feedline.check(ids <= last, key, f"the id {{}} is above {last}. Check `num_classes` and `label_map`.", ids)
        options: Any = {"names": self.names, "first": self.first, "count": self.count}
        if not several:
            return feedline.Classes(tf.cast(ids, tf.int32), axes, **options)
        if not (count := self.count or (max(self.names) - self.first + 1 if self.names else 0)):
            raise feedline.ConfigError(
                f"cannot count the several classes under {key!r}. Give that field `num_classes`."
            )
        present = tf.reduce_any(tf.cast(ids, tf.int32)[:, None] == tf.range(self.first, self.first + count), 0)
        return feedline.Classes(tf.cast(present, tf.float32), **options | {"count": count}, several=True)

"""What the optional parts of a record have in common."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import tensorflow as tf

import feedline

if TYPE_CHECKING:
    from feedline_plugins.demo.shapes import Scene
    from feedline_plugins.formats.od_api.format import OdApi


@dataclass(frozen=True)
class Reading:
    """A parsed record, by the keys of an Example. `aliases` has the keys that a SequenceExample uses for them."""

    record: feedline.Record
    parsed: Mapping[str, tf.Tensor]
    aliases: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, key: str) -> tf.Tensor:
        return self.parsed[self.stored(key)]

    def stored(self, key: str) -> str:
        """The key as the record spells it."""
        return self.aliases.get(key, key)

    def optional(self, key: str, length: Any, default: Any, of: str = "objects", finite: bool = True) -> tf.Tensor:
        """A list that has `length` values, or else is absent and then reads as `default` throughout."""
        values = self[key]
        size = tf.size(values)
        problem = f"it has {{}} values for {{}} {of}. Store one for each, or none."
        feedline.check((size == length) | (size == 0), self.stored(key), problem, size, length)
        if finite and values.dtype.is_floating:
            feedline.check(tf.math.is_finite(values), self.stored(key), "the value {} is not finite.", values)
        return feedline.pad_or_clip(values, [length], default)


@dataclass(frozen=True)
class Part:
    """One choice of `format.load`."""

    needs_class_count: ClassVar[bool] = False

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        return self

    def spec(self) -> dict[str, Any]:
        """What to parse."""
        return {}

    def read(self, example: feedline.Example, reading: Reading) -> Mapping[str, feedline.Field]:
        """The fields to add to an example that has its image, boxes and classes."""
        raise NotImplementedError

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        """What a demo record stores for this part."""
        return {}

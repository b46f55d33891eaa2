"""A class id for each pixel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline

Level = Annotated[int, Field(ge=0, le=255)]
Color = tuple[Level, Level, Level]
_MOST_IDS = 2**16
_PACKING = np.array([2**16, 2**8, 1], np.int32)


@dataclass(frozen=True, eq=False)
class ClassMap(feedline.Raster):
    """[H, W]: class ids, sampled at the nearest pixel. `pad_value` is the id to ignore, and fills the canvas.

    Files are grey or have a palette, or else `colors` gives the RGB colour of each id. Ids above 255 need a wider
    `dtype`. `remap` gives some stored ids another. `count` is how many ids there then are from 0 on, if that is known.
    """

    stored: ClassVar[Mapping[str, Any]] = {"type": "bytes"}

    _: KW_ONLY
    role: Literal["feature", "label"] = "label"
    pad_value: float = 255
    channels: int | None = None
    dtype: Literal["uint8", "uint16", "int32"] = "uint8"
    interpolation: Literal["nearest"] = "nearest"
    names: Mapping[int, str] = field(default_factory=dict)
    count: int | None = None
    colors: Mapping[int, Color] | tuple[Color, ...] = ()
    remap: Mapping[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", 3 if self.colors else None)
        super().__post_init__()

    @property
    def ignore(self) -> int:
        return int(self.pad_value)

    def wanted(self) -> str | None:
        if self.encoded or (self.value.dtype.is_integer and self.value.shape.rank == len(self.axes) + 2):
            return super().wanted()
        return "takes whole numbers [height, width]"

    def decoded(self, stored: tf.Tensor) -> tf.Tensor:
        ids = self._ids_of(stored) if self.colors else stored
        ids = self._remapped(ids) if self.remap else ids
        if self.count:
            wide = ids if ids.dtype == tf.uint8 and self.ignore < 256 else tf.cast(ids, tf.int32)
            highest = tf.cast(tf.reduce_max(tf.where(wide == self.ignore, tf.zeros([], wide.dtype), wide)), tf.int32)
            problem = f"a class map holds the id {{}}, above {self.count - 1}. Check `num_classes` and `pad_value`."
            with tf.control_dependencies(feedline.check(highest < self.count, None, problem, highest)):
                ids = tf.identity(ids)
        return ids

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        """Ids cannot be blended, so each pixel takes that of the picture with the larger share."""
        return self.combined([self, other], lambda planes: tf.where(share >= 0.5, *planes))

    def draw(self, name: str, example: feedline.Example, panels: feedline.Panels) -> None:
        maps = self.value.numpy().reshape(-1, *self.value.shape[-2:])
        panels.ids(self.view or name, maps[0], self.ignore, self.names)

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        colors = _by_id(options.get("colors", ()))
        ids = (masks * classes[:, None, None]).max(0, initial=0) % (len(colors) or options.get("count") or 256)
        return np.array(list(colors.values()), np.uint8)[ids] if colors else ids.astype(np.uint8)

    def _remapped(self, ids: tf.Tensor) -> tf.Tensor:
        limits = np.iinfo(self.dtype)
        if not all(0 <= old < _MOST_IDS and limits.min <= new <= limits.max for old, new in self.remap.items()):
            raise feedline.ConfigError(f"must map ids below {_MOST_IDS} to ids that {self.dtype} holds.", "remap")
        stored = range(256 if self.dtype == "uint8" else _MOST_IDS)
        table, places = np.array([self.remap.get(id, id) for id in stored], self.dtype), tf.cast(ids, tf.int32)
        if self.dtype != "int32":
            return tf.gather(table, places)
        listed = tf.clip_by_value(places, 0, _MOST_IDS - 1)
        return tf.where(listed == places, tf.gather(table, listed), places)

    def _ids_of(self, pixels: tf.Tensor) -> tf.Tensor:
        colors = _by_id(self.colors)
        codes = np.array(list(colors.values()), np.int32) @ _PACKING
        order = np.argsort(codes)
        found = tf.reduce_sum(tf.cast(tf.reshape(pixels, [-1, 3]), tf.int32) * _PACKING, -1)
        places = tf.minimum(tf.searchsorted(codes[order], found), len(codes) - 1)
        known = tf.gather(codes[order], places) == found
        stray = tf.gather(tf.reshape(pixels, [-1, 3]), tf.argmin(tf.cast(known, tf.int32)))
        problem = "a class map holds the colour {}, which is not in `colors`. List it, if need be under the ignored id."
        with tf.control_dependencies(feedline.check(tf.reduce_all(known), None, problem, stray)):
            ids = tf.gather(np.array(list(colors), self.dtype)[order], places)
        return tf.ensure_shape(tf.reshape(ids, tf.shape(pixels)[:-1]), pixels.shape[:-1])


def _by_id(colors: Mapping[int, Color] | tuple[Color, ...]) -> dict[int, Color]:
    return dict(colors) if isinstance(colors, Mapping) else dict(enumerate(colors))

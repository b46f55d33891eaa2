"""Images with class maps, in DeepLab's layout."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.demo.shapes import CLASS_NAMES, encode, shapes
from feedline_plugins.fields.class_map import ClassMap, Color, Level
from feedline_plugins.sources.importing.class_names import read_names

IGNORE = 255
MAP_KEY = "image/segmentation/class/encoded"
_NAMES = "image/segmentation/class/names"  # Feedline's addition to DeepLab's keys
_IMAGE, _FILENAME, _SIDES = "image/encoded", "image/filename", ("image/height", "image/width")


@dataclass(frozen=True)
class Deeplab(feedline.Format):
    """DeepLab's records: an image, and a PNG with a class id for each of its pixels.

    Fields: `image`, `class_map` and `filename`. The id 255 marks pixels to ignore, and fills the canvas.
    """

    id_keys = (_FILENAME,)

    names: tuple[str, ...] | str = ()
    """The names of the stored ids from 0 on, or a file that has one on each line. Unset: those that the data
    states, or that the first record lists under `image/segmentation/class/names`, if any."""
    num_classes: Annotated[int, Field(ge=1, le=IGNORE)] | None = None
    """How many stored ids there are. Unset: as many as `names` or `colors`. A higher id is a bad record."""
    colors: tuple[Color, ...] = ()
    """For maps that are coded in RGB: the colour of each stored id from 0 on."""
    remap: dict[Level, Level] = dataclasses.field(default_factory=dict)
    """A new id for each of these stored ones; 255 ignores it. The classes then reach up to the highest id left."""
    class_names: Mapping[int, str] = feedline.derived()
    count: int | None = feedline.derived()
    keys: tuple[str, str] = feedline.derived((_IMAGE, MAP_KEY))

    def prepare(self, data: feedline.Survey) -> Self:
        names = self._listed() or tuple(data.schema.class_names(MAP_KEY).values())
        if not (names or self.num_classes or self.colors):
            names = tuple(name.decode(errors="replace") for name in data.schema.first_with(_NAMES, 1)[_NAMES])
        stored = self.num_classes or len(names) or len(self.colors)
        if stored > IGNORE:
            raise feedline.ConfigError(f"has {stored} classes, but a class map holds {IGNORE} at most.", "names")
        ids = [self.remap.get(id, id) for id in range(stored)]
        count = max({*ids, *self.remap.values()} - {IGNORE}, default=0) + 1 if stored else None
        kept = {id: name for id, name in reversed(list(zip(ids, names, strict=False))) if id != IGNORE}
        own = data.schema.fields if data.schema.lacks(_IMAGE) else {}
        keys = (own["image"]["key"], own["class_map"]["key"]) if {"image", "class_map"} <= own.keys() else self.keys
        return replace(self, class_names=kept, count=count, keys=keys)

    def reads(self, name: str) -> bool:
        return name in ("image", "class_map")

    def __call__(self, record: feedline.Record) -> feedline.Example:
        image_key, map_key = self.keys
        parsed = record.parse(
            {
                **dict.fromkeys(self.keys, tf.io.FixedLenFeature([], tf.string)),
                **dict.fromkeys(_SIDES, tf.io.FixedLenFeature([], tf.int64, 0)),
                _FILENAME: tf.io.FixedLenFeature([], tf.string, ""),
            }
        )
        stated = [parsed[side] for side in _SIDES]
        image = record.image(parsed[image_key], image_key, filename=parsed[_FILENAME], stated_size=stated)
        options = {"names": self.class_names or {}, "count": self.count, "colors": self.colors, "remap": self.remap}
        ids = ClassMap.read(parsed[map_key], (), record, map_key, image.upright_size, **options)
        sizes = tf.stack(ids.size), tf.stack(image.upright_size)
        problem = "its height and width are {}, but the image's are {}. Store both in one size, or check `pixels.exif`."
        feedline.check(tf.reduce_all(sizes[0] == sizes[1]), map_key, problem, *sizes)
        return feedline.Example({"image": image, "class_map": ids, "filename": feedline.Text(parsed[_FILENAME])})

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        stored, names = self.num_classes or len(self._listed()), {_NAMES: ["background", *CLASS_NAMES.values()]}
        for number in range(count):
            scene = shapes(random)
            ids = ClassMap.sample(scene.masks, scene.classes, colors=self.colors, count=stored)
            files = {_IMAGE: encode(scene.pixels), "image/format": "jpeg", MAP_KEY: encode(ids, ".png")}
            yield feedline.serialize(deeplab_features(str(number), ids.shape[:2]) | files | names)

    def _listed(self) -> tuple[str, ...]:
        if not isinstance(self.names, str):
            return self.names
        try:
            return tuple(read_names(Path(os.path.expanduser(self.names))))
        except OSError as error:
            raise feedline.ConfigError(f"{self.names} cannot be read: {error.strerror}.", "names") from None


def deeplab_features(filename: str, size: tuple[int, ...]) -> dict[str, Any]:
    """All of a record but its two files and the image's format."""
    sides = dict(zip(_SIDES, size, strict=True))
    return {_FILENAME: filename, **sides, "image/channels": 3, "image/segmentation/class/format": "png"}

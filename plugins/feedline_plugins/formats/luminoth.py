"""The records of Luminoth."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.demo.shapes import encode, shapes
from feedline_plugins.formats.boxes import ROUND_OFF, check_boxes, extent_of, trimmed
from feedline_plugins.formats.lists import columns

_BOX_KEYS = ["xmin", "ymin", "xmax", "ymax"]
_TO_EDGES = {"edges": [0, 0, 0, 0], "inclusive": [0, 0, 1, 1], "voc": [-1, -1, 0, 0]}


@dataclass(frozen=True)
class Luminoth(feedline.Format):
    """SequenceExamples in the layout of Luminoth, with class ids from 0.

    Fields: `image`, `boxes`, `classes`, `num_instances` and `filename`.
    """

    id_keys = ("filename",)

    classes: str | None = None
    """A JSON list of class names. Unset: the `classes.json` beside the first record file, if there is one."""
    num_classes: PositiveInt | None = None
    """How many classes there are. Unset: as that list says, or else as the data does."""
    coordinates: Literal["edges", "inclusive", "voc"] = "edges"
    """What the stored numbers are: `edges` between pixels, as Luminoth's COCO converter writes them; the first and
    last pixel from 0 (`inclusive`); or the same from 1, as its `voc` converter does. Batches always hold edges."""
    keep_empty_boxes: bool = False
    """Keep objects whose box has no area, as Luminoth does. Those that a crop has cut off then stay too."""
    names: tuple[str, ...] = feedline.derived(())

    def prepare(self, data: feedline.Survey) -> Self:
        beside = os.path.join(os.path.dirname(data.files[0]), "classes.json")
        path = self.classes or (beside if tf.io.gfile.exists(beside) else None)
        return replace(self, names=_read_names(path)) if path else self

    def __call__(self, record: feedline.Record) -> feedline.Example:
        context, lists = record.parse_sequence(
            {
                "image_raw": tf.io.FixedLenFeature([], tf.string),
                "filename": tf.io.FixedLenFeature([], tf.string, ""),
                **dict.fromkeys(("height", "width"), tf.io.FixedLenFeature([], tf.int64, 0)),
            },
            dict.fromkeys([*_BOX_KEYS, "label"], tf.int64),
        )
        stated_size = context["height"], context["width"]
        image = record.image(context["image_raw"], "image_raw", filename=context["filename"], stated_size=stated_size)
        table = columns({key: steps.values for key, steps in lists.items()}, [*_BOX_KEYS, "label"])
        boxes = self._boxes(table[:, :4], *image.upright_size, repair=record.settings.data.repair_boxes)
        example = feedline.Example(
            {
                "image": image,
                "boxes": feedline.Boxes(boxes, drops=not self.keep_empty_boxes),
                "classes": self._classes(tf.cast(table[:, 4], tf.int32)),
                "num_instances": feedline.Length(of="instances"),
                "filename": feedline.Text(context["filename"]),
            }
        )
        return trimmed(example, record)

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        for number in range(count):
            scene = shapes(random)
            height, width, depth = scene.pixels.shape
            context = {"height": height, "width": width, "depth": depth, "filename": f"{number}.jpg"}
            stored = (scene.boxes - _TO_EDGES[self.coordinates]).astype(int)
            lists = {**dict(zip(_BOX_KEYS, stored.T.tolist(), strict=True)), "label": (scene.classes - 1).tolist()}
            yield feedline.serialize({**context, "image_raw": encode(scene.pixels)}, lists)

    def _boxes(self, stored: tf.Tensor, height: Any, width: Any, *, repair: bool) -> tf.Tensor:
        edges = tf.cast(stored, tf.float32) + _TO_EDGES[self.coordinates]
        if repair:
            return edges
        extent = extent_of((height, width))
        inside = tf.abs(edges - tf.clip_by_value(edges, 0.0, extent)) <= tf.maximum(ROUND_OFF * extent, 1)
        problem = "the value {} is outside the image of {} × {} pixels."
        check_boxes(edges, inside, _BOX_KEYS, problem, stored, height, width)
        return edges

    def _classes(self, ids: tf.Tensor) -> feedline.Classes:
        count = self.num_classes or len(self.names) or None
        feedline.check(ids >= 0, "label", "the id {} is negative. Ids start at 0.", ids)
        if count:
            problem = f"the id {{}} is past the {count} classes, whose ids start at 0. See `format.classes`."
            feedline.check(ids < count, "label", problem, ids)
        return feedline.Classes(ids, ("instances",), names=dict(enumerate(self.names)), first=0, count=count)


def _read_names(path: str) -> tuple[str, ...]:
    try:
        with tf.io.gfile.GFile(os.path.expanduser(path), "rb") as file:
            names = json.loads(file.read())
    except (tf.errors.OpError, ValueError) as error:
        raise feedline.ConfigError(f"{path} is no readable JSON: {error}", "classes") from None
    if not (names and isinstance(names, list) and all(isinstance(name, str | int) for name in names)):
        raise feedline.ConfigError(f'{path} must hold a list of names, as in ["cat", "dog"].', "classes")
    return tuple(map(str, names))

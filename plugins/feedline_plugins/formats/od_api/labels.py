"""Optional labels: a number or a row of scores for each object, and classes of the whole image."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.demo.shapes import Scene
from feedline_plugins.formats.label_map import LabelMap, with_kin
from feedline_plugins.formats.od_api.classes import ClassOptions
from feedline_plugins.formats.od_api.reading import Part, Reading
from feedline_plugins.formats.od_api.writer import BOX_KEYS

if TYPE_CHECKING:
    from feedline_plugins.formats.od_api.format import OdApi

IMAGE_ID, IMAGE_TEXT, _CONFIDENCE = (f"image/class/{name}" for name in ("label", "text", "confidence"))
NEGATIVE_ID, NOT_EXHAUSTIVE_ID = "image/neg_category_ids", "image/not_exhaustive_category_ids"
_SCORES = "image/object/class/multiclass_scores"


@dataclass(frozen=True)
class Column(Part):
    """One number for each object: int32, or float32 if `default` is a float. A `flag` is 0 or 1."""

    name: str
    key: str
    default: float
    flag: bool = False
    unasked: bool = False  # for a target or a metric

    def spec(self) -> dict[str, Any]:
        return {self.key: tf.float32 if isinstance(self.default, float) else tf.int64}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        count = example.length("instances")
        if self.unasked and reading.record.settings.data.earlier_rules:  # a list of another length was passed over
            stored = reading[self.key]
            reading = Reading(reading.record, {self.key: stored[: tf.where(tf.size(stored) == count, count, 0)]})
        values = reading.optional(self.key, count, self.default)
        if values.dtype.is_integer:
            values = tf.cast(values != 0 if self.flag else values, tf.int32)
        return {self.name: feedline.Field(values, ("instances",))}


@dataclass(frozen=True)
class Scores(Part):
    """A score for each object and class, with or without a first column for the background."""

    needs_class_count = True
    classes: int = 0
    width: int = 0

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        count, first = format.class_count or 1, data.schema.first_with(_SCORES)
        width = len(first[_SCORES]) // max(len(first[BOX_KEYS[0]]), 1) or count + 1
        if width not in (count, count + 1):
            problem = f"is {count}, but {_SCORES!r} has {width} for each object. Set it to {width - 1} or {width}."
            raise feedline.ConfigError(problem, "num_classes")
        return replace(self, classes=count, width=width)

    def spec(self) -> dict[str, Any]:
        return {_SCORES: tf.float32}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        classes, count = example.field("classes", feedline.Classes), example.length("instances")
        stored = reading.optional(_SCORES, count * self.width, 0, f"scores, {self.width} to an object")
        one_hot = tf.one_hot(classes.value - classes.first + self.width - self.classes, self.width)
        scores = tf.cond(tf.size(reading[_SCORES]) > 0, lambda: tf.reshape(stored, [-1, self.width]), lambda: one_hot)
        return {"multiclass_scores": feedline.Field(scores, ("instances",))}


@dataclass(frozen=True)
class ImageClasses(Part):
    """float32 [classes]: 1, or its `confidence`, for each listed class. An empty list gives `if_empty` for all."""

    needs_class_count = True
    name: str
    id_key: str
    text_key: str | None = None
    confidence: bool = False
    if_empty: float = 0.0
    options: ClassOptions = field(default_factory=ClassOptions)

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        return replace(self, options=format)

    def spec(self) -> dict[str, Any]:
        texts = {self.text_key: tf.string} if self.text_key else {}
        return {self.id_key: tf.int64, **texts, **({_CONFIDENCE: tf.float32} if self._reads_confidence else {})}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        ids = self.options.class_ids(reading, self.id_key, self.text_key)
        count = tf.size(ids)
        stored = reading.optional(_CONFIDENCE, count, 1, "classes") if self._reads_confidence else tf.ones([count])
        if self._spreads:
            ids, stored = _spread(ids, stored, self.options.hierarchy)
        values = stored if self.confidence else tf.ones_like(stored)
        # Unknown classes have negative ids, which the op ignores.
        highest = tf.math.unsorted_segment_max(values, ids - self.options.first_class, self.options.class_count)
        return {self.name: feedline.Field(tf.where(count == 0, self.if_empty, tf.maximum(highest, 0.0)))}

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        key = IMAGE_ID if self.id_key in (NEGATIVE_ID, NOT_EXHAUSTIVE_ID) else self.id_key  # samples leave those empty
        return {key: np.unique(scene.classes)}

    @property
    def _spreads(self) -> bool:
        return self.options.expand_hierarchy and self.id_key == IMAGE_ID

    @property
    def _reads_confidence(self) -> bool:
        return self.confidence or self._spreads


def _spread(ids: tf.Tensor, confidences: tf.Tensor, labels: LabelMap) -> tuple[tf.Tensor, tf.Tensor]:
    """What is present has its ancestors present, and what is absent has its descendants absent."""
    present, sources = with_kin(tf.where(confidences > 0, ids, -1), labels.ancestors)
    absent, _ = with_kin(tf.where(confidences > 0, -1, ids), labels.descendants)
    return tf.concat([present, absent], 0), tf.pad(tf.gather(confidences, sources), [[0, tf.size(absent)]])

"""Class ids, as stored or looked up by their text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf
from pydantic import NonNegativeInt, PositiveInt

import feedline
from feedline_plugins.formats.label_map import LabelMap, with_kin
from feedline_plugins.formats.od_api.reading import Reading
from feedline_plugins.look_up import look_up

CLASS_ID, CLASS_TEXT = "image/object/class/label", "image/object/class/text"
_UNKNOWN = -1


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """The part of the format that settles the classes."""

    label_map: str | None = None
    """A `.pbtxt` file. With it, classes are looked up by their text where a record has any. Unset: the names
    are those that the data states."""
    num_classes: PositiveInt | None = None
    """How many classes there are. Unset: as the label map says, or else as the data does."""
    first_class: NonNegativeInt = 1
    """The lowest class id. A lower one is a fault."""
    class_source: Literal["both", "text", "id"] = "both"
    """With a label map, where a record has ids and texts: `both` must agree, or one of them is believed."""
    unknown_classes: Literal["error", "drop"] = "error"
    """A text that the label map lacks is a fault, or its object is dropped and counted."""
    expand_hierarchy: bool = False
    """Repeat each object for the `ancestor_ids` that the label map gives its class. A class of the whole image spreads
    to its ancestors too, or with confidence 0 to its `descendant_ids`."""
    labels: LabelMap | None = feedline.derived()
    class_names: Mapping[int, str] | None = feedline.derived()

    @property
    def hierarchy(self) -> LabelMap:
        if not (self.labels and any(self.labels.ancestors.values())):
            raise feedline.ConfigError("needs a `format.label_map` with `ancestor_ids`.", "expand_hierarchy")
        return self.labels

    def with_final_classes(self, example: feedline.Example) -> feedline.Example:
        """The complete example without the objects of unknown classes, and with those that the hierarchy adds."""
        if self.unknown_classes == "error" and not self.expand_hierarchy:
            return example
        size, count = tf.size(example["classes"]), example.length("instances")
        feedline.check(size == count, CLASS_ID, "it has {} classes for {} boxes. Store one for each.", size, count)
        if self.unknown_classes == "drop":
            example = example.keep("instances", example["classes"] != _UNKNOWN)
        if self.expand_hierarchy:
            ids, places = with_kin(example["classes"], self.hierarchy.ancestors)
            example = example.take("instances", places).set(classes=ids)
        return example

    @property
    def class_count(self) -> int | None:
        return self.num_classes or (max(self.class_names) - self.first_class + 1 if self.class_names else None)

    def classes(self, reading: Reading) -> feedline.Classes:
        ids, names = self.class_ids(reading, CLASS_ID, CLASS_TEXT), self.class_names or {}
        return feedline.Classes(ids, ("instances",), names=names, first=self.first_class, count=self.class_count)

    def class_ids(self, reading: Reading, id_key: str, text_key: str | None = None) -> tf.Tensor:
        """Checked int32 ids. They are negative only where such classes are to be dropped."""
        ids, key, known = tf.cast(reading[id_key], tf.int32), reading.stored(id_key), None
        if text_key and self.labels and self.class_source != "id":
            ids, known = self._by_text(self.labels, ids, reading[text_key], key, reading.stored(text_key))
        elif text_key:
            remedy = "`format.class_source=text`" if self.labels else "`format.label_map`"
            has_ids = tf.reduce_all(reading[text_key] == "") | (tf.size(ids) > 0)
            feedline.check(has_ids, key, f"it is empty. Set {remedy} to use the texts.")
        first, count = self.first_class, self.class_count
        checked = ids if known is None else tf.boolean_mask(ids, known)
        problem = f"the id {{}} is below {first}. If ids start at 0, set `format.first_class=0`."
        feedline.check(checked >= first, key, problem, checked)
        if count:
            problem = f"the id {{}} is past the {count} classes of the config. See `format.num_classes`."
            feedline.check(checked < first + count, key, problem, checked)
        return ids

    def _by_text(
        self, labels: LabelMap, ids: tf.Tensor, texts: tf.Tensor, id_key: str, text_key: str
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The ids and, if some may be dropped, which are known. An object without text keeps its stored id."""
        stored, written = tf.size(ids), tf.size(texts)
        problem = "it has {} texts for {} ids. Store one for each, or set `format.class_source=id`."
        feedline.check((stored == written) | (stored == 0) | (written == 0), text_key, problem, written, stored)
        ids, texts = (feedline.pad_or_clip(values, [tf.maximum(stored, written)]) for values in (ids, texts))
        named = (texts != "") | (stored == 0)
        found = tf.where(named, look_up(texts, labels.ids), ids)
        known = (found != _UNKNOWN) | ~named
        if self.unknown_classes == "error":
            problem = "{!r} is not in {!r}. Add it, or set `format.unknown_classes=drop`."
            feedline.check(known, text_key, problem, texts, self.label_map)
        if self.class_source == "both":
            for text, id in labels.outranked:
                found = tf.where((texts == text) & (ids == id) & (stored > 0), ids, found)
            problem = (
                "the id {} is stored beside the text {!r}, which has the id {} in {!r}. Use the label map that the "
                "records were written with, or believe one side: `format.class_source=text` or `id`."
            )
            feedline.check((found == ids) | ~known | (stored == 0), id_key, problem, ids, texts, found, self.label_map)
        return found, known if self.unknown_classes == "drop" else None

"""The fields that a source does not state, from the names and values in its first records. Doubt is never hidden."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from feedline.data.schema.stored_keys import Values, is_file

Layout = Mapping[str, Mapping[str, Any]]
"""Declarations as for the format `example`, by the name of their field."""
LABELS = ("label", "labels", "class", "classes", "cls", "category", "categories", "category_id", "class_id", "target")
BOX_ORDERS = {"boxes": "xyxy", "bbox": "xywh"}
"""In pixels: `boxes` as torchvision has them, and `bbox` as COCO and Hugging Face do."""
IMAGE, _LABEL, _CLASS = "image/encoded", "image/class/label", "image/object/class/label"  # TensorFlow's convention
_SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
_OF_EACH_BOX = {"is_crowd": ("is_crowd", "iscrowd"), "area": ("area",), "difficult": ("difficult", "is_difficult")}
_NO_CLASSES = [name for names in _OF_EACH_BOX.values() for name in names]
_TEXTS = {
    "source_id": ("image/source_id", "image/filename", "__key__"),
    "filename": ("image/filename", "file_name", "filename", "json/file_name"),
}
_IMAGE_IDS = ("image/source_id", "image/id", "image_id", "json/image_id", "id", "json/id")
_MAPS = ("annotation", "mask", "label", "segmentation", "seg", "semantic_segmentation", "segmentation_mask", "gt")
_SUFFIXES = ("jpg", "jpeg", "png", "webp")  # WebDataset stores each file under its own
_ROUND_OFF = 1.01  # how far a box may reach, as a share of its image's side


class Choice(NamedTuple):
    """`doubt` completes the sentence "The data has ...". The first candidate is then the likeliest."""

    candidates: list[Mapping[str, Any]]
    doubt: str = ""


def named(keys: Iterable[str], names: Iterable[str]) -> list[str]:
    """The last part of a nested key is its name."""
    return sorted(key for key in keys if key.rpartition("/")[2].lower() in names)


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


class Inference:
    def __init__(self, stated: Layout, records: list[Values]) -> None:
        self._stated, self._records = stated, records
        self._keys = {key for record in records for key in record}

    def choices(self) -> dict[str, Choice]:
        found = {"image": self._images(), "label": self._labels(), "boxes": self._boxes()}
        found["class_map"] = Choice([{"key": key, "kind": "class_map"} for key in self._maps()])
        found["sound"] = Choice([{"key": key} for key in self._files("sound")])
        found["video"] = Choice([{"key": key} for key in self._files("video")])
        if found["boxes"].candidates:
            found |= self._beside(found["boxes"].candidates[0]["key"])
        for name, keys in *_TEXTS.items(), ("image_id", _IMAGE_IDS):
            types = (bytes, int) if name == "image_id" else (bytes,)
            key = next((key for key in keys if self._type(key) in types and (name in _TEXTS or self._single(key))), "")
            sort = {"kind": "text"} if self._type(key) is bytes else {"type": "int64"}
            found[name] = Choice([{"key": key, **sort}] * bool(key))
        found |= {
            name: Choice([field])
            for name, field in self._stated.items()
            if name not in ("classes", "fullest", "stored")
        }
        return {name: choice for name, choice in found.items() if choice.candidates}

    def _images(self) -> Choice:
        if "image" in self._stated:
            return Choice([self._stated["image"]])
        usual, other = (
            [key for key in self._files(sort) if key not in self._maps()] for sort in ("image", "other image")
        )
        keys = usual or other
        found: list[Any] = [{"key": key, "kind": "image"} for key in ([IMAGE] if IMAGE in keys else self._rivals(keys))]
        if len(found) == 1 and (key := found[0]["key"]) in _SUFFIXES:
            found[0]["other_keys"] = tuple(each for each in _SUFFIXES if each != key)
        return Choice(found)

    def _maps(self) -> list[str]:
        """Of two keys with pictures, the one that is named as masks are."""
        keys = self._rivals(sorted([*self._files("image"), *self._files("other image")]))
        maps = [key for key in keys if re.split("[/.]", key.removesuffix(".png"))[-1].lower() in _MAPS]
        return maps if (len(keys), len(maps)) == (2, 1) and IMAGE not in keys else []

    def _files(self, sort: str) -> list[str]:
        return [key for key in sorted(self._keys) if self._single(key) and self._holds(key, sort)]

    def _labels(self) -> Choice:
        if "classes" in self._stated and "axis" not in self._stated["classes"]:
            return Choice([self._stated["classes"]])
        of_objects = {parent_of(key) for key in self._box_keys()} - {""}
        keys = [key for key in named(self._keys, LABELS) if key.count("/") < 2 and parent_of(key) not in of_objects]
        keys = [key for key in (_LABEL, "clip/label/index") if key in self._keys][:1] or keys
        keys = [key for key in keys if self._type(key) is int and self._single(key)]
        return Choice([{"key": key, "kind": "classes"} for key in self._rivals(keys)])

    def _boxes(self) -> Choice:
        """Only a key's name says how its boxes are stored, so the values must agree with it."""
        if "boxes" in self._stated:
            return Choice([self._stated["boxes"]])
        if {IMAGE, *_SIDES} <= self._keys:
            return Choice([{"key": _SIDES, "kind": "boxes"}])
        orders = {key: BOX_ORDERS[key.rpartition("/")[2].lower()] for key in self._box_keys()}
        usual = {"kind": "boxes", "type": "number", "units": "pixels"}
        found: list[Any] = [{"key": key, "order": order, **usual} for key, order in orders.items()]
        if len(found) != 1 or len(images := self._images().candidates) != 1:
            return Choice(found)
        ((key, order),), sized = orders.items(), []
        for record in self._records:
            with suppress(OSError, ValueError, TypeError, IndexError, PIL.Image.DecompressionBombError):  # a bad record
                size = np.array(PIL.Image.open(io.BytesIO(record[images[0]["key"]][0])).size)
                sized += [(np.array(record[key], float).reshape(-1, 4), size)] * bool(record[key])
        if sized and _mostly([boxes.max() <= _ROUND_OFF for boxes, _ in sized]):
            return Choice(
                [found[0] | {"units": "normalized"}], f"boxes under {key!r} that are too small to be in pixels"
            )
        other = "xywh" if order == "xyxy" else "xyxy"
        if all(_fit(*each, other) for each in sized) and not all(_fit(*each, order) for each in sized):
            doubt = f"boxes under {key!r} that fit their images as {other}, but not as {order}"
            return Choice([found[0] | {"order": other}], doubt)
        return Choice(found)

    def _beside(self, boxes: str | list[str]) -> dict[str, Choice]:
        """The fields that have a value for each box."""
        first, width = (boxes, 4) if isinstance(boxes, str) else (boxes[0], 1)
        parent = parent_of(_CLASS.removesuffix("/label") if boxes == _SIDES else first)
        counts = [(record, count) for record in self._records if (count := len(record[first]) // width)]
        matching = [
            key
            for key in sorted(self._keys - {first, *_TEXTS["source_id"]})
            if not self._holds(key, "image") and _mostly([len(record[key]) == count for record, count in counts])
        ]
        found = {"classes": self._classes([key for key in matching if self._type(key) is not float], parent)}
        for name, names in _OF_EACH_BOX.items():
            keys = [key for key in named(matching, names) if parent_of(key) == parent and self._type(key) is not bytes]
            for key in keys[:1]:  # a key that the first records leave empty may be of either type
                sort = {"type": "int64" if self._type(key) is int and name != "area" else "number"}
                sort |= {} if name == "area" else {"dtype": "int32"}
                found[name] = Choice([{"key": key, "axis": "instances", **sort}])
        return found

    def _classes(self, matching: list[str], parent: str) -> Choice:
        def of(*keys: str) -> list[Mapping[str, Any]]:
            own = (stated if stated.get("key") == key else {"key": key} for key in keys)
            return [{**each, "kind": "classes", "axis": "instances"} for each in own]

        stated = self._stated.get("classes", {})
        if stated and (stated["key"] == _CLASS or parent_of(stated["key"]) == parent):
            return Choice(of(stated["key"]))
        usual = [_CLASS] if _CLASS in matching else named(matching, LABELS)
        usual = [key for key in usual if parent_of(key) == parent] or usual
        if ids := [key for key in usual if self._type(key) is not bytes]:
            return Choice(of(*ids))
        if usual:
            return Choice(of("KEY"), f"text under {usual[0]!r}, where the classes must be ids")
        if others := named(self._keys, LABELS) or [key for key in matching if not named([key], _NO_CLASSES)]:
            listed = ", ".join(map(repr, others))
            return Choice(of(others[0]), f"no class id for each box under a usual name, but it has {listed}")
        return Choice([])

    def _box_keys(self) -> list[str]:
        return self._rivals(named(self._keys, BOX_ORDERS))

    def _rivals(self, keys: list[str]) -> list[str]:
        """Of the candidate keys, those in the first record that has any.

        Later records do not add candidates, so one that uses another key is a bad record and not an ambiguity.
        """
        return next(filter(None, ([key for key in keys if key in record] for record in self._records)), [])

    def _type(self, key: str) -> type | None:
        """What most records store under the key, since some may be bad: bytes, float or int."""
        types = [type(record[key][0]) for record in self._records if record[key]]
        return max(types, key=types.count, default=None)

    def _single(self, key: str) -> bool:
        return _mostly([len(record[key]) == 1 for record in self._records if key in record])

    def _holds(self, key: str, sort: str) -> bool:
        lists = (record[key] for record in self._records if record[key])
        return self._type(key) is bytes and any(all(is_file(each, sort) for each in values) for values in lists)


def _fit(boxes: np.ndarray, size: np.ndarray, order: str) -> bool:
    ends = boxes[:, 2:] + (boxes[:, :2] if order == "xywh" else 0)
    return bool((ends >= boxes[:, :2]).all() and (ends <= size * _ROUND_OFF).all())


def _mostly(facts: list[bool]) -> bool:
    return 2 * sum(facts) >= len(facts)

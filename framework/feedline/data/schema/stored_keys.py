"""The keys of serialised records, and what they hold."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

_IMAGES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{4}\0{4}",
    "WebP": rb"RIFF.{4}WEBP",
}
_OTHER_IMAGES = {
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PNM": rb"P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb".{4}ftypavif",
}
_SOUNDS = {
    "WAV": rb"RIFF.{4}WAVE",
    "FLAC": rb"fLaC[\0\x80]",
    "Ogg": rb"OggS\0",
    "MP3": rb"ID3[\2-\4]\0|\xff[\xf3\xfb][\x10-\xef].\0\0",
}
_VIDEOS = {"MP4": rb"\0.{3}ftyp(?!avif|hei|mif|M4A)", "AVI": rb"RIFF.{4}AVI ", "Matroska": rb"\x1a\x45\xdf\xa3"}
_SORTS = {"image": _IMAGES, "other image": _OTHER_IMAGES, "sound": _SOUNDS, "video": _VIDEOS}
_SIGNATURES = {name: re.compile(pattern, re.DOTALL) for sort in _SORTS.values() for name, pattern in sort.items()}
_TYPES = {bytes: "bytes", float: "float", int: "int64"}


class Values(dict[str, Sequence[Any]]):
    """A record's lists by key. That of an absent key is empty."""

    def __missing__(self, key: str) -> Sequence[Any]:
        return ()


def values_of(record: bytes) -> tuple[Values, dict[str, Any]] | None:
    """The context's values and the feature lists, or None if it is neither an Example nor a SequenceExample."""
    try:
        message = tf.train.SequenceExample.FromString(record)  # this parses a plain Example too
    except (DecodeError, UnicodeDecodeError):
        return None
    context = Values({key: _listed(feature) for key, feature in sorted(message.context.feature.items())})
    lists = {key: steps.feature for key, steps in message.feature_lists.feature_list.items()}
    return (context, lists) if context or lists else None


def _listed(feature: tf.train.Feature) -> Sequence[Any]:
    return getattr(feature, kind).value if (kind := feature.WhichOneof("kind")) else ()


def keys_and_types(record: bytes) -> str:
    context, lists = values_of(record) or ({}, {})
    return repr([[(key, [type(each) for each in values[:1]]) for key, values in context.items()], sorted(lists)])


def is_file(value: Any, sort: str) -> bool:
    """Whether it is an `image` that TensorFlow decodes, an `other image`, a `sound` or a `video`."""
    return isinstance(value, bytes) and any(_SIGNATURES[name].match(value) for name in _SORTS[sort])


def has_other_images(record: bytes) -> bool:
    context = (values_of(record) or [Values()])[0]
    return any(is_file(value, "other image") for values in context.values() for value in values[:1])


@dataclass
class StoredKey:
    """What the records that `feedline inspect` looked at hold under one key. `Format.draft` gets these."""

    name: str
    """The key."""
    sequence: bool = False
    """Whether it is among a SequenceExample's feature lists."""
    types: set[str] = field(default_factory=set)
    """Which of `bytes`, `float` and `int64` it holds. Empty lists have no type."""
    lengths: list[int] = field(default_factory=list)
    """How many values, or steps of a sequence, each record that has the key holds."""
    step_lengths: set[int] = field(default_factory=set)
    """In a sequence: how many values its steps hold."""
    low: float = math.inf
    """The lowest number."""
    high: float = -math.inf
    """The highest number."""
    contents: set[str] = field(default_factory=set)
    """What its bytes are: `text`, `binary`, `empty`, or a file format such as `JPEG`."""
    text: str = ""
    """The first text."""
    declared: Mapping[str, Any] = field(default_factory=dict)
    """What the data's schema says of it, as a declaration for the format `example`."""

    @property
    def holds_images(self) -> bool:
        """Whether all its values are image files."""
        return bool(self.contents) and self.contents <= _IMAGES.keys()

    def add(self, feature: Any) -> int:
        """Take in one list of values, and return its length."""
        return self._add(_listed(feature))

    def _add(self, values: Sequence[Any]) -> int:
        if not values:
            return 0
        self.types.add(_TYPES[type(values[0])])
        if isinstance(values[0], bytes):
            self.contents.update(map(_content, values))
            self.text = self.text or next((each.decode() for each in values if _content(each) == "text"), "")
        else:
            numbers = np.array(values)
            self.low = np.fmin(self.low, np.fmin.reduce(numbers))
            self.high = np.fmax(self.high, np.fmax.reduce(numbers))
        return len(values)


def summarize(records: Iterable[bytes]) -> tuple[list[StoredKey], int]:
    """The keys by name, and how many of the records are no Example or SequenceExample."""
    keys: dict[tuple[str, bool], StoredKey] = {}
    others = 0
    for record in records:
        parsed = values_of(record)
        others += parsed is None
        context, lists = parsed or ({}, {})
        for name, values in context.items():
            key = keys.setdefault((name, False), StoredKey(name))
            key.lengths.append(key._add(values))
        for name, steps in lists.items():
            key = keys.setdefault((name, True), StoredKey(name, sequence=True))
            key.lengths.append(len(steps))
            key.step_lengths.update(map(key.add, steps))
    return [keys[place] for place in sorted(keys)], others


def _content(value: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if signature.match(value):
            return name
    try:
        return "empty" if not value else "text" if "".join(value.decode().split()).isprintable() else "binary"
    except UnicodeDecodeError:
        return "binary"

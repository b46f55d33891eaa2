"""The format whose fields a config declares, and the draft of such a config."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import feedline
from feedline_plugins.formats.declared.reader import _Declared

_RESERVED = re.compile(r"record$|transform|count_|num_|height$|width$|[^a-z]|$")
_STATED = ("kind", "type", "axis", "order", "units")


@dataclass(frozen=True)
class Example(_Declared):
    """Any Example or SequenceExample, with its fields declared in the config.

    Each axis of any length also gives the field `num_<axis>`.

    Each kind is stored as follows. Where no `shape` is stated, it lies on the axis in brackets.

    - `tensor`: numbers. `classes`: ids. `text`: bytes, which reach the batch only with `keep_strings=true`.
    - `image`: a file, or pixels with `shape: [H, W, C]`. `raster`, `class_map` and `flow`: a PNG of 8 or 16 bits, a
      TIFF (with the extra `tiff` and the `opencv` renderer), or an array.
    - `masks` (instances): a PNG for each, or pixels with `shape: [H, W]`.
    - `boxes` (instances): four keys, or four values a box under one. `{kind: boxes, shape: [4]}` is a single box.
    - `oriented_boxes` (instances): centre, width, height and angle.
    - `keypoints`: keys for x, y and perhaps visibility with `shape: [K]`, or one key with `shape: [K, 2 or 3]`.
    - `points_3d` (points): x, y, z. `boxes_3d` (instances): centre, length, width, height and yaw.
    - `waveform` (time): floats, or signed PCM with `type: raw` and its `dtype`. `frames` (time): values for each frame.

    A record is bad if a field of fixed shape is missing, or if a key holds the wrong number of values, or one that its
    `dtype` cannot hold. A field on an axis may be missing, and then reads as empty. A misspelt key would look the same,
    so the config is refused if none of the first 100 records has the key and the field has no `default`.

    A raster of the wrong kind would be spoiled without an error. So these are refused at the start, with the right
    kind's name: a class map declared as `masks` or `image`, 16 bits as an `image` beside the photo, and a `tensor` of
    the image's size. `count_images_cut_to_8_bits` and `count_images_with_alpha` count the PNG files that lose
    something.
    """

    example_options = {  # noqa: RUF012
        "fields": {
            "image": {"kind": "image"},
            "boxes": {"kind": "boxes"},
            "classes": {"kind": "classes", "axis": "instances"},
        }
    }

    @classmethod
    def draft(cls, keys: list[feedline.StoredKey], records: int) -> dict[str, Any]:
        return _draft(cls.name, keys, records)


def _draft(format: str, keys: list[feedline.StoredKey], records: int) -> dict[str, Any]:
    """An experiment that declares a field for each key that has one type in all `records`, as the schema has it."""
    fields: dict[str, dict[str, Any]] = {}
    axes: dict[tuple[int, ...], str] = {}
    view = next((_name(key) for key in keys if key.declared.get("kind") == "image"), None)
    for key in keys:
        if len(key.types) == 1:
            name = _name(key)
            while name in fields or _RESERVED.match(name):
                name = f"stored_{name}"
            # Lists that are equally long in every record probably belong together.
            place = tuple(key.lengths) if len(key.lengths) == records else (-1, len(fields))
            fields[name] = _declaration(key, name, records, axes.setdefault(place, f"{name}_entries"))
            if view and (key.declared.get("kind") in ("boxes", "classes") or "axis" in key.declared):
                stated = {option: key.declared[option] for option in _STATED if option in key.declared}
                fields[name] = {"key": fields[name]["key"], **stated, **({"view": view} if "order" in stated else {})}
    config: dict[str, Any] = {"defaults": [{"override /padding": "fit"}], "format": {"name": format, "fields": fields}}
    if any(field.get("kind") == "image" for field in fields.values()):
        config |= {"image_size": [224, 224], "augment": {"resize": {"view": "all"}}}
    return config


def _name(key: feedline.StoredKey) -> str:
    return re.sub(r"[^a-z0-9]+", "_", key.name.lower()).strip("_")


def _declaration(key: feedline.StoredKey, name: str, records: int, axis: str) -> dict[str, Any]:
    (stored,), lengths, everywhere = key.types, set(key.lengths), len(key.lengths) == records
    field: dict[str, Any] = {"key": key.name.replace("${", "\\${")}
    if key.holds_images and everywhere and lengths == {1} and not key.sequence:
        return field | {"kind": "image", "view": _name(key) if key.declared else name}
    field |= {"kind": "text"} if stored == "bytes" else {"type": stored}
    if key.sequence:
        field |= {"sequence": True, "axis": axis if len(key.step_lengths) == 1 else [axis, f"{name}_values"]}
        size = max(key.step_lengths) if len(key.step_lengths) == 1 else 1
    elif len(lengths) > 1:
        return field | {"axis": axis}
    else:
        size = max(lengths)
        field |= {} if everywhere else {"default": "" if stored == "bytes" else 0}
    return field | ({"shape": [size]} if size > 1 else {})

"""Binding fields to the data's own keys, in records that lack the conventional ones. Any doubt is a refusal."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import feedline
from feedline_plugins.formats.declared.declaration import Declaration

log = logging.getLogger("feedline")
Options = Mapping[str, Any]
"""The options of a `Declaration`, by name."""
IMAGE = "image/encoded"
_CONVENTIONAL = {
    ("image", IMAGE): "image",
    ("classes", "image/class/label"): "label",
    ("classes", "clip/label/index"): "label",
}
_WORDS = {
    "image": ("images", "image file or uint8 [height, width, channels] array"),
    "label": ("class ids", "integer `label`"),
}
_USUAL: dict[str, Options] = {
    "image": {"key": "KEY", "kind": "image"},
    "boxes": {"key": "KEY", "kind": "boxes", "order": "xyxy", "units": "pixels"},
    "classes": {"key": "KEY", "kind": "classes", "axis": "instances"},
}
_ONE_CLASS = {**_USUAL["classes"], "key": "classes", "default": 0, "num_classes": 1}


def bound(fields: Mapping[str, Declaration], data: feedline.Survey) -> dict[str, Declaration]:
    """With the data's own keys in place of conventional ones that it lacks. Any other key is the user's choice."""
    schema, fields = data.schema, dict(fields)
    for name, field in fields.items():
        wanted = _CONVENTIONAL.get((field.kind, str(field.key)))
        if wanted == "image" and field.axes and "video" in schema.fields and schema.lacks(IMAGE):
            fields[name] = replace(field, key=schema.fields["video"]["key"], type="video", sequence=False)
        if not wanted or field.default is not None or field.axes or not schema.lacks(str(field.key)):
            continue
        option, (plural, one) = f"format.fields.{name}.key", _WORDS[wanted]
        if wanted in schema.fields:
            fields[name] = field.filled_from(schema.fields[wanted])
            log.info(f"The {plural} are read from {fields[name].key!r}.")
        elif wanted in schema.choices:
            keys = [each["key"] for each in schema.choices[wanted].candidates]
            _refuse(data, f"{plural} under {_listed(keys)}. Choose one, as in `{option}={keys[0]}`.")
        elif wanted == "image" and "video" in schema.fields:
            _refuse(data, "videos, and no images. Use `experiment=clips`.")
        elif schema.lacks(IMAGE):
            _refuse_absent(data, one, f"If one of them holds it, set `{option}`.")
    return fields


def detection_fields(data: feedline.Survey) -> dict[str, Options] | None:
    """The fields `image`, `boxes` and `classes`. None for records with the conventional keys, and for those that may
    suit another format, which the engine will then name."""
    if not (schema := data.schema).lacks(IMAGE):
        return None
    if "boxes" not in (choices := schema.choices):
        if "class_map" in choices:
            _refuse(data, "a class map for each image, and no boxes. Use `experiment=segmentation`.")
        if "image" in choices and "label" in choices:
            _refuse(data, "a class for each image, and no boxes. Use `experiment=classification`.")
        if "image" not in schema.fields:
            return None
        _refuse_absent(data, "`boxes` or `bbox`", declare(_USUAL))
    fields = {**_USUAL, "classes": _ONE_CLASS} | {
        name: choices[name].candidates[0] for name in _USUAL if name in choices
    }
    if "image" not in choices:
        _refuse(data, f"no key that holds images. {declare(fields)}")
    for name in filter(choices.__contains__, ("image", "classes", "boxes")):
        candidates, doubt = choices[name]
        if candidates[1:]:
            doubt = f"several keys for the {name}: {_listed([each['key'] for each in candidates])}"
        if doubt:
            _refuse(data, f"{doubt}. {declare(fields)}")
    if "classes" not in choices:
        log.warning(f"{data.files[0]} has no class ids beside its boxes, so all have the class 0.")
    boxes = fields["boxes"]
    units = "in pixels" if boxes.get("units") == "pixels" else "as shares of the image's sides"
    log.info(f"The boxes under {boxes['key']!r} are read as {boxes.get('order', 'xyxy')}, {units}.")
    return {name: {**field, "kind": name} for name, field in fields.items()}


def optional_labels(fields: Mapping[str, Declaration], schema: feedline.Schema) -> dict[str, Declaration]:
    """What else the data knows of each box, such as its area, if the fields hold the data's boxes."""
    own = [field.keys(name) for name, field in fields.items() if field.kind == "boxes" and field.axes == ("instances",)]
    if not own or "boxes" not in schema.choices:
        return {}
    if not {*Declaration(schema.choices["boxes"].candidates[0]["key"]).keys("")} & {
        key for each in own for key in each
    }:
        return {}
    plain = ((name, each) for name, each in schema.fields.items() if each.get("kind", "tensor") == "tensor")
    return {name: Declaration(**{"default": 0, **each}) for name, each in plain if each.get("axis") == "instances"}


def declare(fields: Mapping[str, Options]) -> str:
    """Advice with the overrides that declare these fields, for the user to correct."""
    shown = ("key", "kind", "axis", "type", "order", "units", "default")
    text = ",".join(
        f"{name}:{{{','.join(f'{each}:{_quoted(field[each])}' for each in shown if each in field)}}}"
        for name, field in fields.items()
    )
    where = "`order` is xyxy, yxyx or xywh, and `units` is pixels or normalized"
    return f"Declare the fields as they really are, where {where}: format=example 'format.fields={{{text}}}'"


def _refuse(data: feedline.Survey, problem: str) -> NoReturn:
    raise feedline.DataError(f"{data.files[0]} has {problem}")


def _refuse_absent(data: feedline.Survey, what: str, remedy: str) -> NoReturn:
    _refuse(data, f"no {what}. Its first records have the keys {_listed(sorted(data.schema.keys()))}. {remedy}")


def _quoted(value: Any) -> str:
    return str(value) if str(value).replace("/", "_").isidentifier() else json.dumps(value, ensure_ascii=False)


def _listed(keys: list[str]) -> str:
    return ", ".join(map(repr, keys))

"""The experiment that `feedline inspect` drafts for records of an unknown layout."""

from __future__ import annotations

import re
from typing import Any

import feedline

_RESERVED = re.compile(r"record$|transform|count_|num_|height$|width$|[^a-z]|$")


def draft(format: str, keys: list[feedline.StoredKey], records: int) -> dict[str, Any]:
    """An experiment that declares a field for each key that has one type in all `records`."""
    fields: dict[str, dict[str, Any]] = {}
    axes: dict[tuple[int, ...], str] = {}
    for key in keys:
        if len(key.types) == 1:
            name = re.sub(r"[^a-z0-9]+", "_", key.name.lower()).strip("_")
            while name in fields or _RESERVED.match(name):
                name = f"stored_{name}"
            # Lists that are equally long in every record probably belong together.
            place = tuple(key.lengths) if len(key.lengths) == records else (-1, len(fields))
            fields[name] = _declaration(key, name, records, axes.setdefault(place, f"{name}_entries"))
    config: dict[str, Any] = {"defaults": [{"override /padding": "fit"}], "format": {"name": format, "fields": fields}}
    if any(field.get("kind") == "image" for field in fields.values()):
        config |= {"image_size": [224, 224], "augment": {"resize": {"view": "all"}}}
    return config


def _declaration(key: feedline.StoredKey, name: str, records: int, axis: str) -> dict[str, Any]:
    (stored,), lengths, everywhere = key.types, set(key.lengths), len(key.lengths) == records
    field: dict[str, Any] = {"key": key.name.replace("${", "\\${")}
    if key.holds_images and everywhere and lengths == {1} and not key.sequence:
        return field | {"kind": "image", "view": name}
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

"""What the format knows of each kind of field: from its own table, or from the registered class."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from typing import Any, NamedTuple

import pydantic

import feedline


class Kind(NamedTuple):
    type: str
    options: tuple[str, ...] = ()  # the declaration's options that only some kinds take
    axis: str | None = None
    shape: tuple[int, ...] = ()


OWN = {
    "tensor": Kind("float"),
    "text": Kind("bytes"),
    "classes": Kind("int64", ("label_map", "names", "first_class", "num_classes", "several")),
    "image": Kind("bytes", ("view", "channels", "twin", "other_keys")),
    "masks": Kind("bytes", ("view", "twin"), "instances"),
    "boxes": Kind("float", ("view", "units", "order", "twin"), "instances", (4,)),
    "keypoints": Kind("float", ("view", "units", "skeleton", "pairs", "twin")),
    "points_3d": Kind("float", (), "points", (3,)),
    "boxes_3d": Kind("float", (), "instances", (7,)),
    "waveform": Kind("float", ("sample_rate",), "time"),
    "frames": Kind("float", ("hop",), "time"),
}
"""The kinds that the format builds itself. Any other is built by its class's `read`."""
FORWARDED = ("view", "twin", "channels", "units", "order", "sample_rate", "hop")
"""The options of a declaration that a class gets under the same name, if it takes them."""
_NO_OPTIONS = (
    *("value", "axes", "pending", "size", "record", "key"),
    *("role", "pad_value", "dtype", "names", "count", "bookkeeping"),
)


def class_of(name: str) -> type[feedline.Field]:
    kinds = feedline.field_kinds()
    if name not in kinds:
        raise feedline.ConfigError(feedline.unknown("value", name, kinds), "kind")
    return kinds[name]


def kind_of(name: str) -> Kind:
    if name in OWN:
        return OWN[name]
    cls = class_of(name)
    options = [option for option in FORWARDED if option in keywords(cls)]
    options += OWN["classes"].options[:-1] if "names" in keywords(cls) else ()
    return Kind(
        cls.stored.get("type", "float"), tuple(options), cls.stored.get("axis"), tuple(cls.stored.get("shape", ()))
    )


def keywords(cls: type[feedline.Field]) -> dict[str, Any]:
    """What the class and its `read` take by name, and the default of each."""
    parameters = inspect.signature(cls.read).parameters.values()
    named = {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}
    return {field.name: field.default for field in dataclasses.fields(cls) if field.init} | named


def checked_options(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """A declaration's `options`, in the types that the class states for its own fields."""
    cls, checked = class_of(name), {}
    known = [] if name in OWN else [each for each in keywords(cls) if each not in (*_NO_OPTIONS, *FORWARDED)]
    for option, value in given.items():
        if option not in known:
            raise feedline.ConfigError(feedline.unknown("key", option, known), f"options.{option}")
        try:
            hint = typing.get_type_hints(cls, include_extras=True).get(option, Any)
            checked[option] = pydantic.TypeAdapter(hint).validate_python(value)
        except pydantic.ValidationError as error:
            reason = error.errors()[-1]["msg"].lower()
            raise feedline.ConfigError(f"cannot be {value!r}: {reason}.", f"options.{option}") from None
    return checked

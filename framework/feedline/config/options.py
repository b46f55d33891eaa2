"""From plain dicts to checked dataclasses."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from feedline.errors import ConfigError, under_key, unknown

Options = TypeVar("Options")
_STATED = "feedline stated"  # no name of a class's own can be this one


def derived(default: Any = None) -> Any:
    """Declares a plugin's field that `prepare` fills in and that no config can set."""
    return dataclasses.field(default=default, repr=False, kw_only=True, metadata={"derived": True})


def option_fields(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(cls) if field.init and "derived" not in field.metadata}


def build_options(cls: type[Options], given: object) -> Options:
    """An instance of a dataclass, or a ConfigError with the key and the nearest valid choices."""
    if not isinstance(given, Mapping):
        raise ConfigError(f"takes options by name ({', '.join(option_fields(cls)) or 'it has none'}), not {given!r}.")
    fields, hints, values = option_fields(cls), typing.get_type_hints(cls, include_extras=True), {}
    for name, value in given.items():
        with under_key(str(name)):
            if name not in fields:
                raise ConfigError(unknown("key", name, fields))
            values[name] = _validate(hints[name], value)
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise ConfigError("has no default, so it must be set.", name)
    try:
        return _marked(cls(**values), (name for name, value in values.items() if value is not None))
    except ValueError as error:
        raise ConfigError(str(error)) from error


def stated(options: object) -> Collection[str]:
    """The options that a config has set, if only to their defaults. Null sets nothing. A copy by `replace` has none."""
    return getattr(options, _STATED, ())


def _marked(options: Options, names: Iterable[str]) -> Options:
    with contextlib.suppress(AttributeError):  # a class with slots
        object.__setattr__(options, _STATED, tuple(sorted(names)))
    return options


def with_defaults(options: Options, overrides: Sequence[str], prefix: str = "", by_value: bool = False) -> Options:
    """A dataclass after those of the overrides `PREFIXkey=value` whose key it has, and has unset.

    `by_value` takes every option that is at its default for unset.
    """
    for override in overrides:
        key, _, text = override.partition("=")
        if key.startswith(prefix):
            options = _with_default(options, key.removeprefix(prefix).split("."), text, by_value)
    return options


def _with_default(node: Any, path: list[str], text: str, by_value: bool) -> Any:
    name, *rest = path
    if isinstance(node, dict) and name in node and rest:
        return {**node, name: _with_default(node[name], rest, text, by_value)}
    if not (dataclasses.is_dataclass(node) and name in option_fields(node)):
        return node
    value = getattr(node, name)
    if rest:
        value = _with_default(value, rest, text, by_value)
    elif value == default_of(option_fields(node)[name]) and (by_value or name not in stated(node)):
        hint = typing.get_type_hints(type(node), include_extras=True)[name]
        value = _validate(hint, text if os.path.isabs(text) else yaml.safe_load(text))
    return _marked(dataclasses.replace(node, **{name: value}), stated(node))  # type: ignore[type-var]


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _validate(hint: Any, value: object) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return value if isinstance(value, hint) else build_options(hint, value)
    if origin is dict and dataclasses.is_dataclass(arguments[1]) and isinstance(value, Mapping):
        entries = {}
        for name, entry in value.items():
            with under_key(str(name)):
                if entry is not None:  # null removes an entry
                    entries[str(name)] = _validate(arguments[1], entry)
        return entries
    choices = _choices(hint)
    if choices and value not in choices:
        raise ConfigError(unknown("value", value, ["null" if each is None else each for each in choices]))
    if isinstance(value, bool) and (arguments[0] if origin is typing.Annotated else hint) in (int, float):
        raise ConfigError(f"must be a number, not {str(value).lower()}.")
    if isinstance(value, float) and value != value:
        raise ConfigError("must be a number, not NaN.")
    try:
        config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        value = pydantic.TypeAdapter(hint, config=config).validate_python(value)
    except pydantic.ValidationError as error:
        reasons = dict.fromkeys(_reason(detail) for detail in error.errors())
        pair = f" Write it as [{value},{value}]." * (isinstance(value, int | float) and _takes(hint, [value, value]))
        raise ConfigError(f"cannot be {value!r}: {'; or '.join(reasons)}.{pair}") from None
    return Path(os.path.expanduser(value)) if isinstance(value, Path) else value  # a shell leaves `key=~/a` as it is


def _takes(hint: Any, value: Any) -> bool:
    try:
        pydantic.TypeAdapter(hint).validate_python(value)
    except pydantic.ValidationError:
        return False
    return True


def _choices(hint: Any) -> tuple[Any, ...]:
    """The values that a type allows, if it lists them all."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union and all(parts := [_choices(each) for each in arguments]):
        return sum(parts, ())
    return arguments if origin is typing.Literal else (None,) if hint is type(None) else ()


def _reason(detail: Any) -> str:
    reason = "an entry is missing" if detail["type"] == "missing" else detail["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:].replace("valid tuple", "list")
    named = detail["type"] in ("missing", "unexpected_keyword_argument") and detail["loc"]
    return f"{reason} (at {detail['loc'][-1]!r})" if named else reason

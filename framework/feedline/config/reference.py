"""What the code says about its options."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
import types
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from feedline.config.options import option_fields


def option_docs(cls: type) -> dict[str, str]:
    """The docstring under each field of a dataclass and of its bases."""
    docs = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        with suppress(OSError, TypeError):  # a class typed into a notebook has no source
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for field, doc in itertools.pairwise(getattr(definition, "body", [])):
                match field, doc:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        docs[name] = " ".join(text.split())
    return docs


def summary(cls: type) -> str:
    """The first paragraph of a class's docstring."""
    return " ".join(description(cls).partition("\n\n")[0].split())


def description(cls: type) -> str:
    return inspect.getdoc(cls) or ""


class Option(NamedTuple):
    key: str
    type: str
    default: str
    meaning: str


def options(cls: type, prefix: str = "") -> list[Option]:
    """A dataclass's options as a config writes them, its own before inherited ones. Nested ones get dotted keys."""
    hints, docs, fields = typing.get_type_hints(cls), option_docs(cls), option_fields(cls)
    found = []
    for name in sorted(fields, key=lambda name: fields[name].kw_only is True):
        hint, key = hints[name], prefix + name
        if dataclasses.is_dataclass(hint):
            found += options(hints[name], f"{key}.")
            continue
        found.append(Option(key, _type(hint), _default(fields[name]), docs.get(name, "")))
        entry = typing.get_args(hint)[-1] if typing.get_origin(hint) is dict else None
        if isinstance(entry, type) and dataclasses.is_dataclass(entry):
            found += options(entry, f"{key}.NAME.")
    return found


def _type(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(map(_type, arguments)))
    if origin is typing.Literal:
        return " or ".join(map(_value, arguments))
    if origin is tuple:
        return f"[{', '.join(map(_type, arguments))}]"
    if origin in (list, Sequence):
        return f"[{_type(arguments[0])}, ...]"
    if origin in (dict, Mapping):
        return f"{{{_type(arguments[0])}: {_type(arguments[1])}}}"
    if dataclasses.is_dataclass(hint) and not hasattr(hint, "kind"):
        return f"{{{', '.join(option_fields(hint))}}}"
    return {type(None): "null", ...: "..."}.get(hint) or getattr(hint, "__name__", str(hint)).lower()


def _default(field: dataclasses.Field[Any]) -> str:
    if field.default_factory is not dataclasses.MISSING:
        return _value(field.default_factory())
    return "required" if field.default is dataclasses.MISSING else _value(field.default)


def _value(value: Any) -> str:
    """As in YAML."""
    if dataclasses.is_dataclass(value):
        return _value({name: getattr(value, name) for name in option_fields(value)})
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_value(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value) if value is None or isinstance(value, bool) or value == "" else str(value)

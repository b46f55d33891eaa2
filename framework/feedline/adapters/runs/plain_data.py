"""The values that plugins and fields hold, as JSON. Reading it imports nothing, and makes only known dataclasses."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.config.options import default_of
from feedline.example.field import Field
from feedline.plugin.kinds import Plugin

_MADE: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *pairs: dict(pairs),
    "range": range,
    "path": Path,
    "bytes": bytes.fromhex,
    "array": lambda dtype, shape, values: np.array(values, dtype).reshape(shape),
    "number": lambda dtype, value: np.array(value, dtype)[()],
    "spec": lambda dtype, shape: tf.TensorSpec(shape, dtype),
}


def to_json(value: Any) -> Any:
    """What JSON lacks becomes `{"$type": [parts]}`. It raises `TypeError` for a value that is not plain data."""
    if value is None or type(value) in (bool, int, float) or isinstance(value, str):
        return value
    if type(value) is list:
        return list(map(to_json, value))
    if isinstance(value, Mapping) and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: to_json(each) for key, each in value.items()}
    name, parts = _parts(value)
    return {f"${name}": to_json(parts)}


def _parts(value: Any) -> tuple[str, list[Any]]:
    match value:
        case Mapping():
            return "dict", list(map(list, value.items()))
        case range():
            return "range", [value.start, value.stop, value.step]
        case PurePath():
            return "path", [str(value)]
        case bytes():
            return "bytes", [value.hex()]
        case np.ndarray() if value.dtype.kind in "biufU":
            return "array", [str(value.dtype), list(value.shape), value.ravel().tolist()]
        case np.number() | np.bool_():
            return "number", [str(value.dtype), value.item()]
        case tf.TensorSpec():
            return "spec", [value.dtype.name, None if value.shape.rank is None else value.shape.as_list()]
    if type(value) in (tuple, set, frozenset):
        return type(value).__name__, list(value)
    if not _is_record(cls := type(value)) or cls not in _classes():
        raise TypeError(f"a {cls.__name__}")
    if isinstance(value, tuple):
        return "class", [cls.__name__, cls.__module__, dict(zip(cls._fields, value, strict=True))]
    # Values at their defaults are left out, so that a class may lose an attribute that was not in use.
    own = {
        field.name: (getattr(value, field.name), default_of(field)) for field in dataclasses.fields(cls) if field.init
    }
    return "class", [cls.__name__, cls.__module__, {k: now for k, (now, usual) in own.items() if now is not usual}]


def from_json(node: Any) -> Any:
    """It raises `LookupError`, `TypeError` or `ValueError` for an unknown class, or for other JSON."""
    if isinstance(node, list):
        return list(map(from_json, node))
    if not isinstance(node, dict):
        return node
    if len(node) == 1 and (tag := next(iter(node))).startswith("$"):
        return (_instance if tag == "$class" else _MADE[tag[1:]])(*from_json(node[tag]))
    return {key: from_json(each) for key, each in node.items()}


def _instance(name: str, module: str, values: dict[str, Any]) -> Any:
    """The module only decides between classes of one name, since a file of plugins is named after its place."""
    if not (named := [cls for cls in _classes() if cls.__name__ == name]):
        raise LookupError(f"no loaded plugin has the class {name}")
    return max(reversed(named), key=lambda cls: cls.__module__ == module)(**values)


def _classes() -> list[type]:
    """The plugins and kinds of field, and the dataclasses and named tuples that are defined in their packages."""
    own = [*_family(Plugin), *_family(Field)]
    packages = {cls.__module__.partition(".")[0] for cls in own} - {"feedline"}
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages]
    found = (each for module in modules for each in vars(module).values() if _is_record(each))
    return [*own, *(cls for cls in found if cls.__module__.partition(".")[0] in packages)]


def _family(cls: type[Any]) -> Iterator[type]:
    yield cls
    for child in cls.__subclasses__():
        yield from _family(child)


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )

"""Which source reads a path. Importers count as sources, since they can be read in place."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from feedline.config.options import build_options, option_fields, stated
from feedline.data.finding.files import File, is_local
from feedline.data.in_place import InPlace
from feedline.data.source import Source
from feedline.errors import ConfigError, DataError, unknown
from feedline.plugin.kinds import Format, Importer
from feedline.plugin.registry import registry

Reader = Source | Importer
_COUNTED, _SHOWN = 10_000, 8  # files, and their suffixes


def named_reader(node: str | Mapping[str, Any] | None) -> Reader | None:
    """What `data.source` names, with its options checked."""
    if node is None:
        return None
    options = {"name": node} if isinstance(node, str) else dict(node)
    name, classes = options.pop("name", None), _classes()
    if name is None:
        raise ConfigError(f"must be set. Choose from: {', '.join(sorted(classes))}.", "name")
    if not isinstance(name, str) or name not in classes:
        raise ConfigError(" ".join([unknown("source", name, classes), *registry().problems]))
    return build_options(classes[name], options)


def source_for(file: File, named: Reader | None, format: Format | None, earlier_rules: bool = False) -> Source:
    reader = _recognized(file) if named is None else named
    if isinstance(reader, Source):
        return replace(reader, path=file.path)
    if not is_local(file.path):
        raise DataError(f"{file.path} is remote, but {reader.name!r} reads local files. Copy the dataset here.")
    if (importer := reader if format is None else reader.for_format(format)) is None:
        other = _recognized(file, but=type(reader))
        shared = {name: getattr(reader, name) for name in stated(reader) if name in option_fields(other)}
        return source_for(file, build_options(type(other), shared), format, earlier_rules)
    if earlier_rules and hasattr(importer, "earlier_rules"):  # they may decide its splits
        importer = replace(importer, earlier_rules=True)  # type: ignore[call-arg]
    return InPlace(importer=importer, path=file.path, stated=stated(reader))


def compression_of(source: Source, file: File) -> str:
    return file.compression if file.compression and not source.recognizes(file.path, file.head) else ""


def _classes() -> dict[str, Any]:
    return registry().plugins["importer"] | registry().plugins["source"]


def _recognized(file: File, but: Any = None) -> Reader:
    classes = sorted((cls for cls in _classes().values() if cls is not but), key=lambda cls: -cls.precedence)
    for inflated in (False, True) if file.compression else (False,):
        for _, equals in itertools.groupby(classes, lambda cls: cls.precedence):
            found = [cls for cls in equals if _recognizes(cls, file, inflated)]
            if len(found) > 1:
                names = " and as ".join(repr(cls.name) for cls in found)
                raise DataError(f"{file.path} can be read as {names}. Choose one, as in `data.source={found[0].name}`.")
            if found:
                return build_options(found[0], {})
    if but:
        raise DataError(f"{file.path} holds labels of {but.name!r}, but none that this experiment's format reads.")
    if file.is_folder:
        raise DataError(" ".join([_unknown_folder(file.path), *registry().problems]))
    if file.compression:
        problem = (
            f"{file.path} is {file.compression.lower()}-compressed, but no installed source recognises its contents"
        )
    else:
        problem = f"no installed source recognises {file.path}, which starts with {file.head[:12]!r} and may be damaged"
    names = ", ".join(sorted(cls.name for cls in classes))
    raise DataError(
        " ".join([f"{problem}. Narrow `data.files`, or set `data.source` to one of: {names}.", *registry().problems])
    )


def _unknown_folder(folder: str) -> str:
    """It advises no source by name, since one that did not recognise the data would misread it."""
    walk = os.walk(folder) if is_local(folder) else tf.io.gfile.walk(folder)
    visible = (os.path.join(parent, name) for parent, _, names in walk for name in sorted(names) if name[0] != ".")
    paths = {path: os.path.splitext(path)[1].lower() or "no suffix" for path in itertools.islice(visible, _COUNTED)}
    samples = {suffix: os.path.relpath(path, folder) for path, suffix in reversed(paths.items())}
    kinds = [f"{n} × {suffix} ({samples[suffix]})" for suffix, n in Counter(paths.values()).most_common(_SHOWN)]
    files = f"Its first {_COUNTED} files" if len(paths) == _COUNTED else "Its files"
    seen = f"{files} are {', '.join(kinds)}{', and others' * (len(samples) > _SHOWN)}." if paths else "It has no files."
    return (
        f"the folder {folder} holds no data that an installed source recognises. {seen} Name the dataset's own folder "
        "or its label file in `data.files`. `feedline plugins` lists the sources and importers, and what each reads."
    )


def _recognizes(cls: Any, file: File, inflated: bool) -> bool:
    if issubclass(cls, Importer):
        return not inflated and is_local(file.path) and cls.recognizes(Path(file.path))
    if file.is_folder:
        return cls.recognizes_folder(file.path)
    if inflated:
        return cls.recognizes(file.path.removesuffix(".gz"), file.inflated_head)
    return cls.recognizes(file.path, file.head)

"""One file's index: built by its source, and cached until anything that it was built from changes."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from feedline.base.cache import Arrays, digest, load_arrays, save_arrays
from feedline.data.finding.files import File, local_identity
from feedline.data.protos import files_of, serialize_row
from feedline.data.schema.stored_keys import keys_and_types
from feedline.data.source import Source, has_ops
from feedline.data.storage.index import IndexedFile, describe
from feedline.errors import DataError, Error, PluginError
from feedline.plugin.kinds import Plugin

_FACTS = "feedline facts"  # the engine's own entry among the cached arrays
_FILES = "feedline files"  # and the paths that records stand for
_VERSION = 3  # of what the engine's own sources put into an index
_SAMPLED = 2**25  # the largest first record whose keys are read


def indexed(source: Source, file: File) -> IndexedFile:
    """`source` reads the file or a copy of it."""
    key = file.identity, source.compression, repr(source), _context_of(source), _FILES, _VERSION
    with naming(source, file.path):
        arrays = load_arrays(key)
        if arrays is None or arrays[_FACTS][0] != _state(source, arrays)[0]:
            # An importer's earlier index spares it the records whose files are unchanged.
            arrays = _build(_with_index(source, arrays) if arrays and source._names_files else source, key)
    state, fingerprint, keys = arrays[_FACTS].tolist()
    # An importer's labels are read from the index, so editing them does a run no harm.
    stamp = None if file.is_folder or source._names_files else file.stamp
    return IndexedFile(_with_index(source, arrays), file.path, digest((key, state)), fingerprint, keys, stamp=stamp)


def first_keys(source: Source) -> str:
    """Equal for sources whose first records have the same keys and types."""
    with contextlib.suppress(Exception):  # a bad record is named when it is reached
        if _has_small_start(source):
            return digest(keys_and_types(serialize_row(source.read(0))))
    return ""


@contextlib.contextmanager
def naming(source: Source, name: str) -> Iterator[None]:
    """Whatever a source raises about a file becomes an error that names the user's path."""
    try:
        yield
    except Error as error:
        if source.path == name or isinstance(error, PluginError):
            raise
        raise DataError(str(error).replace(source.path, name)) from None
    except Exception as error:
        problem = describe(error).replace(source.path, name)
        raise DataError(f"{name}: {problem} It may be cut off or of another kind.") from error


def _build(source: Source, key: object) -> Arrays:
    started = time.time_ns()
    arrays = {name: np.asarray(value) for name, value in source.build_index().items()}
    source = _with_index(source, arrays)
    arrays[_FILES] = np.frombuffer(b"\0".join(map(os.fsencode, _named_files(source))), np.uint8)
    state, changed = _state(source, arrays)
    # A file that was edited while it was read may have been read before the edit.
    facts = state if changed < started else digest(started), source.fingerprint(), first_keys(source)
    return save_arrays(key, {**arrays, _FACTS: facts})


def _with_index(source: Source, arrays: Arrays) -> Source:
    return replace(source, index={name: array for name, array in arrays.items() if name not in (_FACTS, _FILES)})


def _named_files(source: Source) -> list[str]:
    """What is kept of records that name files is stale once one of those changes. The first record tells if any do."""
    paths: list[str] = []
    with contextlib.suppress(Exception):  # a bad record is named when it is reached
        if not (has_ops(source) or source.dependencies()) and _has_small_start(source) and files_of(source.read(0)):
            for row in source.scan():
                paths += files_of(row)
    return paths


def _has_small_start(source: Source) -> bool:
    return (sizes := source.sizes()) is None or sizes[0] < _SAMPLED


def _state(source: Source, arrays: Arrays) -> tuple[str, int]:
    """A digest of the state of the source's dependencies, and the time of the last change to any."""
    state, changed = hashlib.sha256(), 0
    for path in *_with_index(source, arrays).dependencies(), *os.fsdecode(arrays[_FILES].tobytes()).split("\0"):
        try:
            identity = local_identity(path)
        except OSError:  # one that is gone changes the digest by its absence
            continue
        state.update(ascii(identity).encode())
        changed = max(changed, identity[-1])
    return state.hexdigest(), changed


def _context_of(value: Any) -> list[Any]:
    """What a plugin's options do not say: its code, and where its relative paths lead."""
    if isinstance(value, Plugin):
        return [_code_digest(type(value)), *filter(None, map(_context_of, vars(value).values()))]  # type: ignore[arg-type]
    return [os.path.abspath(value)] if isinstance(value, Path) else []


@functools.cache
def _code_digest(cls: type) -> str:
    """Of a class's module and, in a package, of the modules around it, where its helpers usually are."""
    module = sys.modules.get(cls.__module__)
    path = Path(getattr(module, "__file__", None) or "")
    if not path.is_file():  # typed into a notebook
        return digest(time.time_ns())
    depth = len(package.split(".")) if (package := getattr(module, "__package__", "")) else 0
    files = sorted(path.parents[max(depth - 2, 0)].glob("**/*.py" if depth > 1 else "*.py")) if depth else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

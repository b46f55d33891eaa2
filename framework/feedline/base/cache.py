"""The user's cache folder. All in it can be made again, so it may be deleted whenever no run is using it."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import json
import logging
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from feedline.errors import DataError

log = logging.getLogger("feedline")
VERSION = 3
LEFT_FREE = 2**28  # bytes of the disk that copies and images leave to others
Arrays = dict[str, np.ndarray]
_ALIGNMENT = 16
_MAPPED = 2**20  # bytes from which a file is mapped into memory instead of read. A process can map only so many.


def cache_folder() -> Path:
    """Where that folder cannot be written, a temporary one stands in until the process ends."""
    chosen = os.environ.get("FEEDLINE_CACHE")
    return _writable(chosen and os.path.abspath(chosen))


@functools.cache
def _writable(chosen: str | None) -> Path:
    root = Path(chosen or platformdirs.user_cache_dir("feedline"))
    try:
        (folder := root / f"v{VERSION}").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        folder = Path(tempfile.mkdtemp(prefix="feedline-"))
        log.warning(
            f"The cache folder {root} cannot be written ({error.strerror}). Indexes, local copies and images go to "
            f"{folder} until this process ends. Set FEEDLINE_CACHE to a folder with room."
        )
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode(errors="backslashreplace")).hexdigest()[:32]


def cached_arrays(key: object, make: Callable[[], Mapping[str, Any]]) -> Arrays:
    """What `make` returned when it was last called under this key."""
    stored = load_arrays(key)
    return save_arrays(key, make()) if stored is None else stored


def load_arrays(key: object) -> Arrays | None:
    """Read-only arrays, or None. The file is a line of JSON with their types and places, and then their bytes."""
    with contextlib.suppress(OSError, ValueError, TypeError), _arrays_path(key).open("rb") as file:
        header = json.loads(file.readline())
        large = os.fstat(file.fileno()).st_size >= _MAPPED
        data: Any = np.memmap(file, mode="r", offset=file.tell()) if large else file.read()
        return {
            name: np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
            for name, (dtype, shape, start) in header.items()
        }
    return None


def save_arrays(key: object, values: Mapping[str, Any]) -> Arrays:
    """Returns the arrays as they are stored, which frees the memory of large ones. A full disk is no error."""
    arrays = {name: np.asarray(value, order="C") for name, value in values.items()}
    header, start = {}, 0
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise TypeError(f"{name!r} holds Python objects, but only arrays of numbers or text can be cached")
        header[name] = array.dtype.str, array.shape, start
        start += array.nbytes + -array.nbytes % _ALIGNMENT
    with contextlib.suppress(OSError), whole_file(_arrays_path(key)) as partial, partial.open("wb") as file:
        line = json.dumps(header).encode()
        file.write(line + b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n")
        for array in arrays.values():
            file.writelines([array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)])
    return (start >= _MAPPED and load_arrays(key)) or arrays


def _arrays_path(key: object) -> Path:
    return cache_folder() / f"index/{digest(key)}"


def cached_file(folder: str, chunks: Callable[[], Iterable[Any]]) -> Path:
    """A file that holds the bytes of the chunks. It is named by them, so it is never stale."""
    contents, size = hashlib.sha256(), 0
    for chunk in chunks():
        contents.update(chunk)
        size += memoryview(chunk).nbytes
    path = cache_folder() / folder / contents.hexdigest()[:32]
    try:
        if not path.exists() or path.stat().st_size != size:
            with whole_file(path) as partial, partial.open("wb") as file:
                file.writelines(chunks())
    except OSError as error:
        raise DataError(
            f"{path} cannot be written: {error}. Make room, or set FEEDLINE_CACHE to another folder."
        ) from None
    return path


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A partial file to write, which then takes the place of `path` at once. Other processes never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

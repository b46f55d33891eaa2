"""The user's cache folder. All in it can be made again, so it may be deleted at any time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import platformdirs

VERSION = 2
Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    return Path(os.environ.get("FEEDLINE_CACHE") or platformdirs.user_cache_dir("feedline")) / f"v{VERSION}"


def cached_arrays(key: object, make: Callable[[], Arrays]) -> Arrays:
    """What `make` returned when last called under this key. Without a writable cache it is called each time."""
    path = cache_folder() / "index" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = make()
    with contextlib.suppress(OSError), whole_file(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
    return arrays


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path` at once. Other processes never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

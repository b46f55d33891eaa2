"""Decoded images in the cache folder, which all runs and processes share.

Each image is one file: a checksum, its height, width and channels as uint32, and then its pixels. Readers map it into
memory and take no lock. One writer at a time counts an image in the file `used`, and then gives it its name. So a kill
leaves no half image in sight, and wastes the room of one at most.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import mmap
import os
import shutil
import struct
import threading
import time
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import filelock
import numpy as np

from feedline.base.cache import LEFT_FREE, cache_folder, digest

log = logging.getLogger("feedline")
_HEADER = struct.Struct("<4I")
_BLOCK = 512  # words of 8 bytes
_PATIENCE, _PAUSE = 1, 60  # seconds that an image waits for its turn to be written, and that none does after it
_WRITING = threading.Lock()


def images_folder() -> Path:
    return cache_folder() / "images"


def folder_lock(folder: Path, timeout: float) -> filelock.BaseFileLock:
    """Outside the folder, so that it outlasts its removal."""
    return filelock.FileLock(folder.with_suffix(".lock"), timeout)


@dataclass
class DiskCache:
    """Images are added until `budget` bytes are used. As in memory, none gives way to a newer one."""

    budget: float
    _resumes: float = field(default=-math.inf, init=False, compare=False)  # the time from which it writes again

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        name = digest((key, cv2.__version__))  # another decoder may give other pixels
        path = f"{self._folder}/{name[:2]}/{name}"
        if (pixels := _stored(path)) is None:
            self._add(Path(path), pixels := decode())
        return pixels

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return DiskCache, (self.budget,)

    @functools.cached_property
    def _folder(self) -> Path:
        return images_folder()

    def _add(self, path: Path, pixels: np.ndarray) -> None:
        with _WRITING:
            if time.monotonic() < self._resumes:
                return
            try:
                with folder_lock(self._folder, _PATIENCE).acquire(poll_interval=0.001):
                    self._write(path, pixels)
            except filelock.Timeout:  # its holder may be suspended
                self._resumes = time.monotonic() + _PAUSE
            except OSError as error:
                self._stop(f"cannot be written ({error.strerror})")

    def _write(self, path: Path, pixels: np.ndarray) -> None:
        size, ledger, partial = _HEADER.size + pixels.nbytes, self._folder / "used", self._folder / ".partial"
        if _stored(path) is not None:  # another writer came first
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        ledger.touch()
        used = int.from_bytes(ledger.read_bytes()) + (0 if path.exists() else size)  # a damaged one was counted
        if used > self.budget:
            return self._stop(f"has reached `pixels.cache_gb` ({self.budget / 2**30:g})")
        if shutil.disk_usage(self._folder).free - LEFT_FREE < size:
            return self._stop("has filled its disk")
        try:
            with partial.open("wb") as file:
                file.writelines([_HEADER.pack(_checksum(pixels), *pixels.shape), pixels.data])
            with ledger.open("r+b") as file:  # in place, so that it is never empty
                file.write(used.to_bytes(8))
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def _stop(self, reason: str) -> None:
        self._resumes = math.inf
        log.warning(
            f"The cache of images in {self._folder} {reason}. Further images are decoded each time. "
            "`feedline cache clear` empties it."
        )


def _stored(path: str | Path) -> np.ndarray | None:
    """None if the file is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, struct.error), open(path, "rb", buffering=0) as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        checksum, *shape = _HEADER.unpack_from(data)
        pixels = np.frombuffer(data, np.uint8, offset=_HEADER.size).reshape(shape)
        return pixels if _checksum(pixels) == checksum else None
    return None


def _checksum(pixels: np.ndarray) -> int:
    """A CRC of the sums of blocks, which takes a tenth of the time of one of all bytes."""
    data, whole = pixels.reshape(-1), pixels.size - pixels.size % (8 * _BLOCK)
    sums = data[:whole].view(np.uint64).reshape(-1, _BLOCK).sum(1)
    return zlib.crc32(repr(pixels.shape).encode() + sums.tobytes() + data[whole:].tobytes())

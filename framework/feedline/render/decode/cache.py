"""Decoded images, kept in memory or on disk, and found by a fingerprint of their file."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from feedline.config.settings import Pixels
from feedline.render.decode.disk_cache import DiskCache

_DISK_GB = 20


@dataclass(frozen=True)
class Cache:
    """One renderer's use of the caches. `latest` is how many images to hold for rows that share one."""

    memory_bytes: float
    latest: int
    disk: DiskCache | None

    @staticmethod
    def of(options: Pixels, latest: int) -> Cache | None:
        if options.cache == "disk":
            return Cache(0, latest, DiskCache((options.cache_gb or _DISK_GB) * 2**30))
        return Cache(options.cache_gb * 2**30, latest, None) if options.cache_gb or latest else None

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        fetch = functools.partial(self.disk.get, key, decode) if self.disk else decode
        return DECODED.get(key, fetch, self.memory_bytes, self.latest) if self.memory_bytes or self.latest else fetch()


@dataclass
class _Entry:
    pixels: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class DecodedImages:
    """Keeps images until a byte budget is spent, and besides them the few latest.

    The budget is never freed for newer images: under a global shuffle, no eviction rule hits more often.
    The latest few serve the rows that one record gives in turn.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, np.ndarray] = {}
        self._latest: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self.bytes = 0

    def get(self, key: Hashable, decode: Callable[[], np.ndarray], budget: float, latest: int) -> np.ndarray:
        if (pixels := self._kept.get(key)) is not None:
            return pixels
        with self._lock:
            entry = self._latest.setdefault(key, _Entry())
            self._latest.move_to_end(key)
            while len(self._latest) > latest:
                self._latest.popitem(last=False)
        with entry.lock:
            if entry.pixels is None:
                entry.pixels = decode()
        with self._lock:
            if key not in self._kept and self.bytes + entry.pixels.nbytes <= budget:
                self._kept[key] = entry.pixels
                self.bytes += entry.pixels.nbytes
        return entry.pixels


# One for the process: TensorFlow never releases a numpy_function, so a cache per pipeline would pile up in a sweep.
DECODED = DecodedImages()

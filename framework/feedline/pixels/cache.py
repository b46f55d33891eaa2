"""Decoded images, kept in memory and found by a fingerprint of their file."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np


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

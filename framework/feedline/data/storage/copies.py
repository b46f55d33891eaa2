"""Local copies of files that are remote, compressed or slow to seek in, kept in the cache under a byte budget."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import uuid
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np

from feedline.base.cache import LEFT_FREE, cache_folder, digest, whole_file

log = logging.getLogger("feedline")


class NoRoom(Exception):
    """The copy would not fit the budget or the disk."""


class Copies:
    """The least recently used copies make room for new ones, except those that a running process has asked for.

    One process copies at a time, so that the processes of a job fetch each file once between them.
    """

    def __init__(self, budget: float) -> None:
        self._folder, self._budget = cache_folder() / "copies", budget
        self._free = 0.0

    def has(self, key: object) -> bool:
        return (self._folder / digest(key)).exists()

    def fits(self, size: int) -> bool:
        """Whether new copies of so many bytes can be made."""
        with self._locked():
            return self._make_room(size)

    def path(self, key: object, chunks: Iterable[bytes]) -> str:
        """The copy under this key. If there is none yet, it is made of the chunks."""
        path = self._folder / digest(key)
        with self._locked():
            with _lease(self._folder)[0].open("a") as lease:
                lease.write(f"{path.name}\n")
            if not path.exists():
                with whole_file(path) as partial, partial.open("wb", buffering=0) as file:
                    for chunk in chunks:
                        if len(chunk) > self._free and not self._make_room(len(chunk), partial):
                            raise NoRoom
                        self._free -= file.write(chunk)
            path.touch()
        return os.fspath(path)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._folder / "copying.lock")
        try:
            lock.acquire(timeout=10)
        except filelock.Timeout:
            log.warning(f"Waiting for another process, which is copying data into {self._folder}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _make_room(self, size: int, partial: Path | None = None) -> bool:
        for stale in set(self._folder.glob(".*")) - {partial}:  # left by a process that was killed
            stale.unlink()
        stats = {path: path.stat() for path in self._folder.iterdir() if not path.suffix}
        disk = shutil.disk_usage(self._folder).free - LEFT_FREE
        self._free = min(self._budget - sum(stat.st_size for stat in stats.values()), disk)
        leased = self._leased()
        unused = [path for path in stats if path.name not in leased and path != partial]
        if self._free + sum(stats[path].st_size for path in unused) < size:
            return False
        for path in sorted(unused, key=lambda path: stats[path].st_mtime_ns):
            if self._free < size:
                path.unlink()
                self._free += stats[path].st_size
        return True

    def _leased(self) -> set[str]:
        names: set[str] = set()
        for lease in self._folder.glob("*.lease"):
            try:
                with filelock.FileLock(lease.with_suffix(".lock"), timeout=0):  # a free lock: its process has ended
                    lease.unlink()
                lease.with_suffix(".lock").unlink(missing_ok=True)
            except filelock.Timeout:
                names.update(lease.read_text().split())
        return names


@functools.cache
def _lease(folder: Path) -> tuple[Path, filelock.BaseFileLock]:
    """The file that lists this process's copies, and the lock that shows that the process lives."""
    path = folder / f"{uuid.uuid4().hex}.lease"
    lock = filelock.FileLock(path.with_suffix(".lock"), thread_local=False)
    lock.acquire()
    return path, lock


def packed(records: Iterable[bytes]) -> Iterator[bytes]:
    """The records one after the other, and then as int64 the offset of each, and that of their end."""
    offsets = array("q", [0])
    for record in records:
        offsets.append(offsets[-1] + len(record))
        yield record
    yield offsets.tobytes()


def read_packed(path: str, number: int, count: int) -> bytes:
    """One of the `count` records of a `packed` file."""
    with open(path, "rb", buffering=0) as file:
        file.seek(8 * (number - count - 1), os.SEEK_END)
        start, end = np.frombuffer(file.read(16), np.int64).tolist()
        file.seek(start)
        return file.read(end - start)

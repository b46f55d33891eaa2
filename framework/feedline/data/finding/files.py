"""From `data.files` to paths, and what can be known of a file without a source."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import itertools
import os
import re
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import braceexpand
import numpy as np
import tensorflow as tf

from feedline.base.cache import cached_arrays
from feedline.errors import DataError

_SHARD_SPEC = re.compile(r"(?P<name>.+)@(?P<count>[1-9]\d{0,4})(?P<suffix>\.\w+)?")
_SHARD_NAME = re.compile(r"(?P<name>.+)-\d+-of-(?P<count>\d+)(?P<suffix>\..+)?")
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")
_MOST_IN_BRACES = 100_000
_HEAD, _BLOCK = 4096, 2**22  # bytes


def is_local(path: str) -> bool:
    return "://" not in path


class File:
    """A file or folder, local or remote. Each fact is looked up once."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.identity: tuple[object, ...]
        """Changes when the file does."""
        self.stamp: object
        try:
            if is_local(path):  # gfile gives whole seconds only
                self.identity = local_identity(path)
                self.size, self.is_folder = os.path.getsize(path), os.path.isdir(path)
                self.stamp = self.identity[1:3]
                if not (self.is_folder or os.path.isfile(path)):  # reading a pipe could wait for ever
                    raise DataError(f"{path} is no ordinary file. Write its contents to one.")
            else:
                remote = tf.io.gfile.stat(path)
                # Where a file system keeps no times, nothing that was cached can be trusted.
                self.identity = path, remote.length, remote.mtime_nsec or uuid.uuid4().hex
                self.size, self.is_folder = remote.length, remote.is_directory
                self.stamp = remote.length, remote.mtime_nsec
        except (OSError, tf.errors.OpError) as error:
            raise DataError(f"{path} cannot be read: {error}") from None

    @functools.cached_property
    def head(self) -> bytes:
        def read() -> bytes:
            try:
                with tf.io.gfile.GFile(self.path, "rb") as file:
                    return file.read(_HEAD)
            except tf.errors.OpError as error:
                raise DataError(f"{self.path} cannot be read: {error.message}") from None

        if is_local(self.path):
            return read()
        return cached_arrays(("head", self.identity), lambda: {"": np.frombuffer(read(), np.uint8)})[""].tobytes()

    @property
    def compression(self) -> str:
        """`GZIP` or `ZLIB` if it starts as such a file does. A container's own first bytes may do so by chance."""
        if self.is_folder:
            return ""
        if self.head.startswith(b"\x1f\x8b\x08"):
            return "GZIP"
        return "ZLIB" if self.head[:1] == b"\x78" and int.from_bytes(self.head[:2]) % 31 == 0 else ""

    @property
    def inflated_head(self) -> bytes:
        with contextlib.suppress(zlib.error):
            return zlib.decompressobj(wbits=47).decompress(self.head, _HEAD)
        return b""


def blocks_of(path: str) -> Iterator[bytes]:
    """A file's bytes, from one open."""
    with tf.io.gfile.GFile(path, "rb") as file:
        while block := file.read(_BLOCK):
            yield block


def inflated(path: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The contents of a gzip or zlib file. A small piece inflates to a few megabytes at most, and damage costs it."""
    stream = zlib.decompressobj(wbits=47)
    try:
        for data in (block[at : at + _HEAD] for block in blocks for at in range(0, len(block), _HEAD)):
            while data := data.lstrip(b"\0") if stream.eof else data:  # tar may fill up its last block with zeros
                stream = zlib.decompressobj(wbits=47) if stream.eof else stream
                yield stream.decompress(data)
                data = stream.unused_data
        if not stream.eof:
            raise zlib.error("it is cut off")
    except zlib.error as error:
        raise DataError(f"{path} cannot be decompressed ({error}). Copy or write the file again.") from error


def local_identity(path: str) -> tuple[str, int, int, int]:
    """The path, size, time of the last write and time of the last change of any kind."""
    stat = os.stat(path)
    return path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def folder_state(folder: str) -> str:
    """Changes when any file under a local folder does."""
    state = hashlib.sha256()
    for parent, folders, names in os.walk(folder):
        folders.sort()
        for name in sorted(names):
            with contextlib.suppress(OSError):
                state.update(ascii(local_identity(os.path.join(parent, name))).encode())
    return state.hexdigest()


def stamp_of(path: str) -> tuple[int, int] | None:
    """A file's size and the time of its last write, or None if it is gone."""
    try:
        if is_local(path):
            local = os.stat(path)
            return local.st_size, local.st_mtime_ns
        remote = tf.io.gfile.stat(path)
        return remote.length, remote.mtime_nsec
    except (OSError, tf.errors.OpError):
        return None


def find_paths(patterns: str | Sequence[str]) -> list[str]:
    """Every file and folder that paths, globs, braces or `name@N` specs stand for, each once."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not patterns or not all(pattern.strip() for pattern in patterns):
        raise DataError("data.files is empty. Give a path or a glob, or leave it unset for demo data.")
    found = (path for pattern in patterns for path in _expand(os.path.expanduser(pattern.removeprefix("file://"))))
    return sorted({os.path.abspath(path) if is_local(path) else path for path in found})


def files_ending(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """The visible files with these suffixes, in a folder and in the folders directly inside it.

    A shard's number, as in `-00000-of-00008`, and `.gz` may follow the suffix.
    """
    ending = re.compile(rf"({'|'.join(map(re.escape, suffixes))})(-\d+-of-\d+)?(\.gz)?$")
    named = (path for path in _two_deep(folder) if ending.search(path.lower())) if suffixes else ()
    named = (path for path in named if "/." not in path.removeprefix(folder))
    return sorted({path for path in named if not tf.io.gfile.isdir(path)})


def _two_deep(folder: str) -> Iterator[str]:
    if not is_local(folder):
        yield from (path for depth in ("*", "*/*") for path in _glob(os.path.join(folder, depth)))
        return
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(folder)):
            yield entry.path
            with contextlib.suppress(OSError):
                yield from (f"{entry.path}{os.sep}{name}" for name in os.listdir(entry.path)) if entry.is_dir() else ()


def missing_shards(paths: Sequence[str]) -> Iterator[str]:
    """A sentence for each numbered set with a gap on disk. A glob may well pick only some of those that are there."""
    sets = Counter(match.groups() for path in paths if (match := _SHARD_NAME.fullmatch(path)))
    for (name, count, suffix), found in sets.items():
        if found < int(count) < 100_000:
            shards = [f"{name}-{index:0{len(count)}d}-of-{count}{suffix or ''}" for index in range(int(count) + 1)]
            if missing := min(absent(shards[:-1]), absent(shards[1:]), key=len):  # some writers count from 1
                yield f"{len(missing)} of {int(count)} shards are missing, first {missing[0]}."


def absent(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not tf.io.gfile.exists(path)]


def _expand(pattern: str) -> list[str]:
    if tf.io.gfile.exists(pattern):
        return [pattern]
    if spec := _SHARD_SPEC.fullmatch(pattern):
        return _shards(pattern, spec["name"], int(spec["count"]), spec["suffix"])
    if matches := [path for path in _glob(pattern) if not tf.io.gfile.isdir(path)]:
        return matches
    if re.search(r"\{[^{}]*(\.\.|,)[^{}]*\}", pattern) and (parts := _in_braces(pattern)) != [pattern]:
        return [path for part in parts for path in _expand(part)]
    if "," in pattern:
        return [path for part in pattern.split(",") if part.strip() for path in _expand(part.strip())]
    quote = " A name that reads as a number needs quotes: 'data.files=\"1e3\"'." * bool(_NUMBER.fullmatch(pattern))
    raise DataError(f"data.files: no file matches {pattern} (from {os.getcwd()}). Check the path.{quote}")


def _in_braces(pattern: str) -> list[str]:
    """As in a shell, `a-{000..009}.tar` stands for ten names."""
    ranges = (abs(int(last) - int(first)) for first, last in re.findall(r"\{-?(\d{1,99})\.\.-?(\d{1,99})", pattern))
    with contextlib.suppress(ValueError):  # of braces that are not paired
        if max(ranges, default=0) < _MOST_IN_BRACES:  # the library lists each range at once
            names = list(itertools.islice(braceexpand.braceexpand(pattern, escape=False), _MOST_IN_BRACES + 1))
            if len(names) <= _MOST_IN_BRACES:
                return names
    raise DataError(f"data.files: the braces of {pattern} must be paired, and give {_MOST_IN_BRACES} names at most.")


def _glob(pattern: str) -> list[str]:
    if not is_local(pattern):
        return tf.io.gfile.glob(pattern)
    folder = os.path.dirname(pattern)  # the part that exists is meant as written, brackets and all
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)


def _shards(spec: str, name: str, count: int, suffix: str | None) -> list[str]:
    endings = [suffix] if suffix else ["", ".tfrecord", ".tfrecords", ".record"]
    sets = [[f"{name}-{index:05d}-of-{count:05d}{ending}" for index in range(count)] for ending in endings]
    paths, missing = min(((paths, absent(paths)) for paths in sets), key=lambda pair: len(pair[1]))
    if missing:
        raise DataError(f"data.files: {len(missing)} of the {count} shards of {spec} are missing, first {missing[0]}.")
    return paths

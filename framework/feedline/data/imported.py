"""The index of an importer's records: their labels, and the paths of their files."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.base.terminal import progress, waiting
from feedline.data.finding.files import stamp_of
from feedline.data.protos import serialize
from feedline.errors import PluginError, RecordError
from feedline.plugin.conversion import Conversion, Deferred, Made
from feedline.plugin.kinds import Importer

_as_json = json.JSONEncoder(check_circular=False).encode
_OUT = "{out}"  # in an override, the folder that `feedline convert` writes
_NEVER_AGAIN = 0  # the key of a record that cannot be used again


def index_of(importer: Importer, path: str, earlier: Mapping[str, np.ndarray] | None) -> dict[str, Any]:
    """`entries` holds two for each record: its labels, and as JSON its files' paths and stamps."""
    entries = _Entries(path, earlier)
    with waiting("Finding labels"):
        conversion = importer(Path(path))
    with progress("Reading labels", conversion.count) as bar:
        for record in conversion.records:
            entries.add_deferred(record, conversion) if isinstance(record, Deferred) else entries.add(record)
            bar.advance()
    inputs = {path, *entries.inputs, *(each.rpartition(os.sep)[0] or os.sep for each in entries.inputs - {path})}
    options = (getattr(importer, field.name) for field in dataclasses.fields(importer))
    stated = [*(option for option in options if isinstance(option, Path)), *(conversion.inputs or ())]
    inputs.update(map(_absolute, stated), _tree(path) if conversion.inputs is None else ())
    needs = [each for each in conversion.overrides if _OUT not in each]
    if len(needs) < len(conversion.overrides) and not conversion.layout:
        problem = f"the importer {importer.name!r} needs files that only `feedline convert` writes."
        raise PluginError(f"{problem} Convert the data, or state what they hold in `Conversion.layout`.")
    # Resume states hold the fingerprint, so its formula must not change.
    settled = {"overrides": list(conversion.overrides), "files": dict(conversion.files)}
    entries.contents.update(json.dumps(settled).encode())
    facts: Any = {"overrides": needs, "layout": conversion.layout, "notes": conversion.notes, "faults": entries.faults}
    facts["fingerprint"] = entries.contents.hexdigest()[:16]
    sizes, origins, keys = np.array(entries.lines, np.int64).reshape(-1, 3).T
    return {
        "entries": np.frombuffer(entries.data, np.uint8),
        "ends": entries.ends,
        "numbers": np.arange(len(sizes)),
        "sizes": sizes,
        "origins": origins,
        "keys": keys,
        "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
        "inputs": np.frombuffer(b"\0".join(map(os.fsencode, sorted(inputs))), np.uint8),
    }


class _Entries:
    """The index while it grows."""

    def __init__(self, path: str, earlier: Any) -> None:
        self.data, self.ends, self.inputs, self.faults = bytearray(), [0], set[str](), dict[int, str]()
        self.lines: list[tuple[int, int, int]] = []  # each record's size, origin and key
        self.contents = hashlib.sha256()
        self._path, self._started, self._real_folder = path, time.time_ns(), functools.cache(os.path.realpath)
        self._earlier = earlier and {name: memoryview(earlier[name]) for name in ("entries", "ends", "origins")}
        self._known = {key: n for n, key in enumerate(earlier["keys"].tolist()) if key} if earlier else {}

    def add(self, record: Made, key: int = _NEVER_AGAIN) -> None:
        if isinstance(record, RecordError):
            self.faults[len(self.lines)], key = record.problem, _NEVER_AGAIN
            labels, files = b"", {"": record.file or self._path}
        else:
            labels, files = separate_files(record)
        stamps, origin = {}, 0
        for name, path in files.items():
            stamps[name], real = self._stamp_and_real_path(path)
            origin = origin or _number(real)  # equal for records whose first file is the same one
        self._append(labels, _as_json([files, stamps]).encode(), files, stamps, origin, key)

    def add_deferred(self, record: Deferred, conversion: Conversion) -> None:
        key = self._key(record)
        if (number := self._known.get(key)) is None:
            before = sum(conversion.notes.values())
            made = record.make()
            return self.add(made, key if sum(conversion.notes.values()) == before else _NEVER_AGAIN)
        start, middle, end = self._earlier["ends"][2 * number : 2 * number + 3]
        labels, named = (
            self._earlier["entries"][part].tobytes() for part in (slice(start, middle), slice(middle, end))
        )
        files, stamps = json.loads(named.decode())
        return self._append(labels, named, files, stamps, self._earlier["origins"][number], key)

    def _append(self, labels: bytes, named: bytes, files: Any, stamps: Any, origin: int, key: int) -> None:
        for entry in labels, named:
            self.data += entry
            self.ends.append(len(self.data))
        sizes = [stamp[0] for name, stamp in stamps.items() if name and stamp]
        self.contents.update(labels + repr(sizes).encode())
        self.lines.append((len(labels) + sum(sizes), origin, key))
        self.inputs.update(files.values())

    def _key(self, record: Deferred) -> int:
        """Changes with all that a record is made from. A file that changes during the pass is not trusted."""
        parts = [record.context]
        for path in map(_absolute, record.files):
            try:
                found = os.stat(path)
            except OSError:
                return _NEVER_AGAIN
            if found.st_ctime_ns >= self._started:
                return _NEVER_AGAIN
            parts.append(f"{path} {found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
        return _number("\0".join(parts))

    def _stamp_and_real_path(self, path: str) -> tuple[tuple[int, int] | None, str]:
        """With one system call, unless the file is a link."""
        try:
            found = os.lstat(path)
        except OSError:
            return None, path
        if stat.S_ISLNK(found.st_mode):
            return stamp_of(path), os.path.realpath(path)
        folder, _, name = path.rpartition(os.sep)
        return (found.st_size, found.st_mtime_ns), self._real_folder(folder) + os.sep + name


def separate_files(record: bytes | Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
    """An importer's record as its serialised labels, and the paths of its files by key."""
    if isinstance(record, bytes):
        return record, {}
    files = {key: _absolute(value) for key, value in record.items() if isinstance(value, Path)}
    return serialize({key: value for key, value in record.items() if key not in files}), files


def _absolute(path: Path) -> str:
    return text if (text := str(path))[0] == "/" and ".." not in text else os.path.abspath(text)


def _number(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=7).digest())


def _tree(root: str) -> Iterator[str]:
    """Every visible file and folder under a folder."""
    for folder, inner, files in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "."]
        yield from (os.path.join(folder, name) for name in (*inner, *files) if name[0] != ".")

"""The rule of all importers: every file and annotation is used, or counted with its reason."""

from __future__ import annotations

import functools
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import feedline
from feedline_plugins.sources.importing.files import PNM_SUFFIXES, absolute, entries, normal, walk

Item = TypeVar("Item")
_USED, _ELSEWHERE = "used", "of other splits"


@dataclass(frozen=True, kw_only=True)
class _Importer(feedline.Importer):
    # In place, these follow the config's keys of their names.
    earlier_rules: bool = feedline.derived(False)
    record_bytes: int | None = feedline.derived()

    def _ledger(self, source: Path) -> Ledger:
        return Ledger(source, self.earlier_rules, self.record_bytes)


def option(name: str, value: str = "") -> str:
    """For a message: how to set an importer's option, as a flag of `feedline convert` and in place."""
    own = name.replace("_", "-")
    flag = {"true": own, "false": f"no-{own}", "": own}.get(value, f"{own}={shlex.quote(value)}")
    return f"--{flag} (in `data.source`: `{name}: {value or '...'}`)"


class Ledger:
    """What became of each file under SOURCE, and in any other folder that the importer lists."""

    def __init__(self, source: Path, earlier_rules: bool = False, record_bytes: int | None = None) -> None:
        self.earlier_rules, self._record_bytes = earlier_rules, record_bytes
        self.notes, self.overrides = Counter[str](), list[str]()
        self._layout: dict[str, dict[str, Any]] = {}
        self._totals = Counter[str]()
        self._folders: dict[Path, list[Path]] = {}
        self._read: list[Path] = []
        self._fates: dict[str, str] = {}
        self.files = self.under(source)

    def under(self, root: Path) -> list[Path]:
        """The files at any depth."""
        found = dict(walk(root)) if root.is_dir() else {}
        self._folders |= {normal(folder): files for folder, files in found.items()}
        files = [path for files in found.values() for path in files]
        return [path for path in files if path.suffix.lower() not in PNM_SUFFIXES] if self.earlier_rules else files

    def within(self, folder: Path) -> list[Path]:
        """The files directly in a folder."""
        if normal(folder) not in self._folders:
            self._folders[normal(folder)] = entries(folder)[1]
        return self._folders[normal(folder)]

    def depend(self, *paths: Path) -> None:
        """The records may change when one of these changes or appears."""
        self._read += paths

    def use(self, path: Path) -> Path:
        self._fates[absolute(path)] = _USED
        self._read.append(path)
        return path

    def small(self, path: Path) -> Path:
        """A file that may be read whole, since it would fit in a record."""
        if (limit := self._record_bytes) and (size := _size(path)) > limit:
            raise feedline.DataError(f"{path} has {size} bytes, above `limits.record_bytes` ({limit}).")
        return path

    def leave(self, paths: Iterable[Path | str], reason: str = _ELSEWHERE) -> None:
        """Give the reason, should these files stay unused. The first one given counts."""
        for path in paths:
            self._fates.setdefault(absolute(path), reason)

    def leave_with(self, paths: Iterable[Path], other: Path) -> None:
        """These files share the reason of another, if that has one."""
        if (reason := self._fates.get(absolute(other), _USED)) != _USED:
            self.leave(paths, reason)

    def annotations(self, count: int, left_out: str = "") -> None:
        """Count annotations as used, or as left out for a reason."""
        if count:
            self._totals["annotations found"] += count
            if left_out:
                self.notes[f"annotations left out ({left_out})"] += count
            else:
                self._totals["annotations used"] += count

    def need(self, *overrides: str) -> None:
        self.overrides += [each for each in overrides if each not in self.overrides]

    def state(
        self, name: str, key: str | list[str] | None, names: Mapping[int, str] | None = None, **facts: Any
    ) -> None:
        """Add a field to the data's layout. Its kind is its name, unless the facts say otherwise."""
        named = {"ids": sorted(names), "names": [names[id] for id in sorted(names)]} if names else {}
        self._layout[name] = {**({"key": key, "kind": name} if key else {}), **named, **facts}

    def conversion(
        self,
        items: Sequence[Item],
        record: Callable[[Item], Mapping[str, Any]],
        path: Callable[[Item], Path],
        label_map: str = "",
        files: Mapping[str, str] | None = None,
        made_from: Callable[[Item], tuple[Sequence[Path], str] | None] = lambda _: None,
    ) -> feedline.Conversion:
        """A record for each item. One that cannot be made is a bad record, named by the item's `path`.

        `made_from` may give the `files` and the `context` of a record, which is then `feedline.Deferred`.
        """
        inputs: list[Path] = []

        def made(item: Item) -> Mapping[str, Any] | feedline.RecordError:
            try:
                return record(item)
            except (feedline.DataError, OSError) as error:
                return feedline.RecordError(str(error), file=absolute(path(item)))

        def records() -> Iterator[Any]:
            for item in items:
                parts = made_from(item)
                yield feedline.Deferred(functools.partial(made, item), *parts) if parts else made(item)
            self._count_files()
            inputs.extend([*self._read, *self._folders])

        files = {**(files or {}), **({"label_map.pbtxt": label_map} if label_map else {})}
        counts = {"notes": self.notes, "totals": self._totals}
        return feedline.Conversion(
            records(), len(items), files, self.overrides, inputs=inputs, layout=self._layout, **counts
        )

    def _count_files(self) -> None:
        listed = (absolute(path) for files in self._folders.values() for path in files)
        found = {*listed, *(path for path, fate in self._fates.items() if fate == _USED)}
        by_fate: dict[str, list[str]] = {}
        for path in sorted(found):
            fate = self._fates.get(path) or os.path.splitext(path)[1].lower() or "no suffix"
            by_fate.setdefault(fate, []).append(path)
        self._totals["files found"] = len(found)
        for fate, paths in by_fate.items():
            if fate in (_USED, _ELSEWHERE):
                self._totals[f"files {fate}"] = len(paths)
            else:
                self.notes[f"files left out ({fate}), such as {os.path.basename(paths[0])}"] = len(paths)


def _size(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:  # whoever opens it says so
        return 0

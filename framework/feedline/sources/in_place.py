"""An importer as a source. Its labels are cached, and the files that its records name are read where they lie."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feedline.cache import cached_file, digest
from feedline.config.options import option_fields, with_defaults
from feedline.config.settings import Settings
from feedline.errors import ConfigError, DataError, RecordError
from feedline.plugin.kinds import Importer
from feedline.sources.files import stamp_of
from feedline.sources.protos import bare_header, serialize
from feedline.sources.source import Source
from feedline.terminal import progress

_FLAG = re.compile(r"(?<= )--(?P<no>no-)?(?P<name>[a-z][a-z-]*)(?:=(?P<value>\w+))?")


@dataclass(frozen=True)
class InPlace(Source):
    _: KW_ONLY
    importer: Importer
    stated: Collection[str] = dataclasses.field(default=(), repr=False, compare=False)  # its options that were set
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the settings that its index depends on
    sketch: bool = False  # see `Index.sketched`

    def find_splits(self) -> Mapping[str, Sequence[Source]]:
        with self._flags_as_options():
            splits = self.importer.find_splits(Path(self.path))
        return {
            name: [dataclasses.replace(self, importer=importer, path=os.path.abspath(path))]
            for name, (importer, path) in splits.items()
        }

    def build_index(self) -> Mapping[str, Any]:
        """Two entries for each record, one after the other: its labels, and as JSON its files' paths and stamps."""
        with self._flags_as_options():
            conversion, entries, ends = self.importer(Path(self.path)), bytearray(), [0]
        contents, inputs, faults = hashlib.sha256(), {self.path}, {}
        weights, origins = [], []
        with progress("Reading labels", conversion.count) as bar, self._flags_as_options():
            for number, record in enumerate(conversion.records):
                if isinstance(record, RecordError):
                    faults[number], labels, files = self._reworded(record.problem), b"", {"": record.file or self.path}
                else:
                    labels, files = separate_files(record)
                stamps = {key: stamp_of(path) for key, path in files.items()}
                for entry in labels, json.dumps([files, stamps]).encode():
                    entries += entry
                    ends.append(len(entries))
                sizes = [stamp[0] for key, stamp in stamps.items() if key and stamp]
                contents.update(labels + repr(sizes).encode())
                weights.append(len(labels) + sum(sizes))
                origins.append(_origin(files.values()))
                inputs.update(each for path in files.values() for each in (path, os.path.dirname(path)))
                bar.advance()
        options = (getattr(self.importer, field.name) for field in dataclasses.fields(self.importer))
        stated = [*(option for option in options if isinstance(option, Path)), *(conversion.inputs or ())]
        inputs.update(map(os.path.abspath, stated), _tree(self.path) if conversion.inputs is None else ())
        needs = {"overrides": list(conversion.overrides), "files": dict(conversion.files)}
        contents.update(json.dumps(needs).encode())
        notes = {self._reworded(note): count for note, count in conversion.notes.items()}
        facts = {**needs, "notes": notes, "faults": faults, "fingerprint": contents.hexdigest()[:16]}
        return {
            "entries": np.frombuffer(entries, np.uint8),
            "ends": ends,
            "numbers": np.arange(len(weights)),
            "sizes": np.array(weights, np.int64),
            "origins": np.array(origins, np.int64),
            "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
            "inputs": np.frombuffer(b"\0".join(map(os.fsencode, sorted(inputs))), np.uint8),
        }

    def __len__(self) -> int:
        return len(self.index["numbers"])

    def without(self, origins: np.ndarray, reason: str) -> InPlace:
        """Less the records that are made of these files, unless all lie in such files with others: in containers."""
        own = self.index["origins"]
        kept = ~np.isin(own, origins) | (own == 0)
        if kept.all() or (not kept.any() and np.unique(own, return_counts=True)[1].min() > 1):
            return self
        index = {**self.index, **{name: self.index[name][kept] for name in ("numbers", "sizes", "origins")}}
        places = kept.cumsum() - 1
        facts = self._facts | {
            "notes": {**self.notes(), reason: int((~kept).sum())},
            "faults": {int(places[number]): problem for number, problem in self.faults().items() if kept[number]},
            "fingerprint": hashlib.sha256(self.fingerprint().encode() + kept.tobytes()).hexdigest()[:16],
        }
        return dataclasses.replace(self, index=index | {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)})

    def read(self, number: int) -> bytes:
        # Serialised Examples that follow each other are one Example with the keys of all.
        labels, (files, stamps) = self._entry(number, 0), self._files(number)
        record = b"".join([labels, *(serialize(self._loaded(*file, labels)) for file in files.items())])
        if any(list(stamp_of(path) or ()) != stamps[key] for key, path in files.items()):
            raise RecordError("it has changed since its labels were read. The next run reads it anew.")
        return record

    def place(self, number: int) -> tuple[str, int]:
        return next(iter(self._files(number)[0].values()), self.path), number

    def fingerprint(self) -> str:
        return self._facts["fingerprint"]

    def dependencies(self) -> Sequence[str]:
        return os.fsdecode(self.index["inputs"].tobytes()).split("\0")

    def sizes(self) -> np.ndarray:
        """As the files are stored. The importer may convert them."""
        return self.index["sizes"]

    def faults(self) -> Mapping[int, str]:
        return {int(number): problem for number, problem in self._facts["faults"].items()}

    def notes(self) -> Mapping[str, int]:
        return self._facts["notes"]

    def overrides(self) -> Sequence[str]:
        overrides = self._facts["overrides"]
        for name, text in self._facts["files"].items():
            path = cached_file("side", lambda text=text: [text.encode()], name)  # type: ignore[misc]
            overrides = [each.replace(f"{{out}}/{name}", str(path)) for each in overrides]
        return overrides

    def _loaded(self, key: str, path: str, labels: bytes) -> Mapping[str, Any]:
        """An importer's `picture_in` gives a picture's key and size from the labels, which spares a sketch the file."""
        if self.sketch and (picture := getattr(self.importer, "picture_in", lambda *_: None)(key, labels)):
            return {picture[0]: bare_header(*picture[1])}
        return load_file(self.importer, key, path, labels)

    def _reworded(self, text: str) -> str:
        """An importer's message, with each flag of `feedline convert` as the setting that it is in place."""
        fields = option_fields(self.importer)

        def setting(flag: re.Match[str]) -> str:
            if (name := flag["name"].replace("-", "_")) not in fields:
                return flag[0]
            switch = str(not flag["no"]).lower() if isinstance(fields[name].default, bool) else "..."
            return f"`data.source={{name: {self.importer.name}, {name}: {flag['value'] or switch}}}`"

        return _FLAG.sub(setting, text)

    @contextlib.contextmanager
    def _flags_as_options(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, DataError) as error:
            if (text := self._reworded(str(error))) != str(error):
                raise DataError(text) from None
            raise

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        return json.loads(self.index["facts"].tobytes())

    def _entry(self, number: int, which: int) -> bytes:
        first = 2 * int(self.index["numbers"][number]) + which
        start, end = self.index["ends"][first : first + 2].tolist()
        return self.index["entries"][start:end].tobytes()

    def _files(self, number: int) -> list[dict[str, Any]]:
        return json.loads(self._entry(number, 1))


def under_settings(source: Source, settings: Settings) -> Source:
    """An importer's options `repair_boxes` and `exif` follow the config's keys of those names, unless they are set.

    So do its derived fields `earlier_rules` and `record_bytes`.
    """
    if not isinstance(source, InPlace):
        return source
    exif, own = settings.pixels.exif, () if settings.data.earlier_rules else source.stated
    if "exif" in own and {exif, getattr(source.importer, "exif", None)} == {"apply", "ignore"}:
        raise ConfigError(f"is `{exif}`, but the option `exif` of `data.source` is not. Set only one.", "pixels.exif")
    wanted = {"repair_boxes=true": settings.data.repair_boxes, "exif=ignore": exif == "ignore"}
    overrides = [each for each in wanted if wanted[each] and each.partition("=")[0] not in own]
    importer, earlier = with_defaults(source.importer, overrides, by_value=True), settings.data.earlier_rules
    rules: dict[str, Any] = {
        "earlier_rules": earlier,
        "record_bytes": None if earlier else settings.limits.record_bytes,
    }
    rules = {name: rules[name] for name in rules if hasattr(importer, name) and name not in option_fields(importer)}
    return dataclasses.replace(source, importer=dataclasses.replace(importer, **rules), rules=rules)


def separate_files(record: bytes | Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
    """An importer's record as its serialised labels, and the paths of its files by key."""
    if isinstance(record, bytes):
        return record, {}
    files = {key: os.path.abspath(value) for key, value in record.items() if isinstance(value, Path)}
    return serialize({key: value for key, value in record.items() if key not in files}), files


def load_file(importer: Importer, key: str, path: str, labels: bytes) -> Mapping[str, Any]:
    try:
        return importer.load_file(key, Path(path), labels)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None


def _origin(paths: Iterable[str]) -> int:
    """Equal for records whose first file is the same one, through any symbolic link. It is 0 without a file."""
    return next((int(digest(os.path.realpath(path))[:15], 16) for path in paths), 0)


def _tree(root: str) -> Iterator[str]:
    """Every visible file and folder under a folder."""
    for folder, inner, files in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "."]
        yield from (os.path.join(folder, name) for name in (*inner, *files) if name[0] != ".")

"""An importer as a source. Its labels are cached, and the files that its records name are read where they lie."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image

from feedline.base.garbage import collecting_rarely
from feedline.base.terminal import progress, waiting
from feedline.config.options import option_fields, with_defaults
from feedline.config.settings import Settings
from feedline.data.finding.files import stamp_of
from feedline.data.protos import bare_header, serialize
from feedline.data.schema.inference import Layout
from feedline.data.source import Source
from feedline.errors import ConfigError, DataError, PluginError, RecordError
from feedline.plugin.kinds import Importer

_as_json = json.JSONEncoder(check_circular=False).encode
_OUT = "{out}"  # in an override, the folder that `feedline convert` writes


@dataclass(frozen=True)
class InPlace(Source):
    _names_files = True

    _: KW_ONLY
    importer: Importer
    stated: Collection[str] = dataclasses.field(default=(), repr=False, compare=False)  # its options that were set
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the settings that its index depends on
    sketch: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.importer.name

    @property
    def precedence(self) -> int:  # type: ignore[override]
        return self.importer.precedence

    def find_splits(self) -> Mapping[str, Sequence[Source]]:
        return {
            name: [dataclasses.replace(self, importer=importer, path=os.path.abspath(path))]
            for name, (importer, path) in self.importer.find_splits(Path(self.path)).items()
        }

    def build_index(self) -> Mapping[str, Any]:
        """Two entries for each record, one after the other: its labels, and as JSON its files' paths and stamps."""
        with collecting_rarely():  # importers make objects by the million
            return self._indexed()

    def _indexed(self) -> Mapping[str, Any]:
        with waiting("Finding labels"):
            conversion = self.importer(Path(self.path))
        entries, ends, real_folder = bytearray(), [0], functools.cache(os.path.realpath)
        contents, inputs, faults = hashlib.sha256(), {self.path}, {}
        weights, origins = [], []
        with progress("Reading labels", conversion.count) as bar:
            for number, record in enumerate(conversion.records):
                if isinstance(record, RecordError):
                    faults[number], labels, files = record.problem, b"", {"": record.file or self.path}
                else:
                    labels, files = separate_files(record)
                stamps = {key: stamp_of(path) for key, path in files.items()}
                for entry in labels, _as_json([files, stamps]).encode():
                    entries += entry
                    ends.append(len(entries))
                sizes = [stamp[0] for key, stamp in stamps.items() if key and stamp]
                contents.update(labels + repr(sizes).encode())
                weights.append(len(labels) + sum(sizes))
                origins.append(_origin(files.values(), real_folder))
                inputs.update(files.values())
                bar.advance()
        inputs.update([path.rpartition(os.sep)[0] or os.sep for path in inputs - {self.path}])
        options = (getattr(self.importer, field.name) for field in dataclasses.fields(self.importer))
        stated = [*(option for option in options if isinstance(option, Path)), *(conversion.inputs or ())]
        inputs.update(map(_absolute, stated), _tree(self.path) if conversion.inputs is None else ())
        # Resume states hold the fingerprint, so its formula must not change.
        contents.update(json.dumps({"overrides": list(conversion.overrides), "files": dict(conversion.files)}).encode())
        needs = [each for each in conversion.overrides if _OUT not in each]
        if len(needs) < len(conversion.overrides) and not conversion.layout:
            problem = f"the importer {self.name!r} needs files that only `feedline convert` writes."
            raise PluginError(f"{problem} Convert the data, or state what they hold in `Conversion.layout`.")
        facts: Any = {"overrides": needs, "layout": conversion.layout, "notes": conversion.notes, "faults": faults}
        facts["fingerprint"] = contents.hexdigest()[:16]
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
        record = b"".join([labels, *(self._loaded(*file, labels) for file in files.items())])
        if not self.sketch and any(list(stamp_of(path) or ()) != stamps[key] for key, path in files.items()):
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

    def layout(self) -> Layout:
        return self._facts["layout"]

    def overrides(self) -> Sequence[str]:
        return self._facts["overrides"]

    def _under(self, settings: Settings) -> Self:
        """An importer's options `repair_boxes` and `exif` follow the config's keys of those names, unless they are set.

        So do its derived fields `earlier_rules` and `record_bytes`.
        """
        exif, earlier = settings.pixels.exif, settings.data.earlier_rules
        own = () if earlier else self.stated
        if "exif" in own and {exif, getattr(self.importer, "exif", None)} == {"apply", "ignore"}:
            problem = f"is `{exif}`, but the option `exif` of `data.source` is not. Set only one."
            raise ConfigError(problem, "pixels.exif")
        wanted = {"repair_boxes=true": settings.data.repair_boxes, "exif=ignore": exif == "ignore"}
        overrides = [each for each in wanted if wanted[each] and each.partition("=")[0] not in own]
        importer = with_defaults(self.importer, overrides, by_value=True)
        rules: Any = {"earlier_rules": earlier, "record_bytes": None if earlier else settings.limits.record_bytes}
        rules = {name: rules[name] for name in rules if hasattr(importer, name) and name not in option_fields(importer)}
        limit = {"pixels": PIL.Image.MAX_IMAGE_PIXELS}  # a larger image is a fault
        return dataclasses.replace(self, importer=dataclasses.replace(importer, **rules), rules=rules | limit)

    def _sketched(self) -> Self:
        return dataclasses.replace(self, sketch=True)

    def _loaded(self, key: str, path: str, labels: bytes) -> bytes:
        """An importer's `picture_in` gives a picture's key and size from the labels, which spares a sketch the file."""
        if self.sketch and (picture := getattr(self.importer, "picture_in", lambda *_: None)(key, labels)):
            return _bare_picture(*picture)
        return serialize(load_file(self.importer, key, path, labels))

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        return json.loads(self.index["facts"].tobytes())

    def _entry(self, number: int, which: int) -> bytes:
        first, ends = 2 * self.index["numbers"].item(number) + which, self.index["ends"]
        return self.index["entries"][ends.item(first) : ends.item(first + 1)].tobytes()

    def _files(self, number: int) -> list[dict[str, Any]]:
        return json.loads(self._entry(number, 1).decode())


def separate_files(record: bytes | Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
    """An importer's record as its serialised labels, and the paths of its files by key."""
    if isinstance(record, bytes):
        return record, {}
    files = {key: _absolute(value) for key, value in record.items() if isinstance(value, Path)}
    return serialize({key: value for key, value in record.items() if key not in files}), files


def load_file(importer: Importer, key: str, path: str, labels: bytes) -> Mapping[str, Any]:
    try:
        return importer.load_file(key, Path(path), labels)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None


@functools.lru_cache(4096)
def _bare_picture(key: str, size: tuple[int, int]) -> bytes:
    return serialize({key: bare_header(*size)})


def _absolute(path: Path) -> str:
    return text if (text := str(path))[0] == "/" and ".." not in text else os.path.abspath(text)


def _origin(paths: Iterable[str], real_folder: Callable[[str], str]) -> int:
    """Equal for records whose first file is the same one, through any symbolic link. It is 0 without a file."""
    for path in paths:
        folder, _, name = path.rpartition(os.sep)
        real = os.path.realpath(path) if os.path.islink(path) else real_folder(folder) + os.sep + name
        return int.from_bytes(hashlib.blake2b(os.fsencode(real), digest_size=7).digest())
    return 0


def _tree(root: str) -> Iterator[str]:
    """Every visible file and folder under a folder."""
    for folder, inner, files in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "."]
        yield from (os.path.join(folder, name) for name in (*inner, *files) if name[0] != ".")

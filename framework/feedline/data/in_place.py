"""An importer as a source. Its labels are cached, and the files that its records name are read where they lie."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image

from feedline.base.garbage import not_collecting
from feedline.config.options import option_fields, with_defaults
from feedline.config.settings import Settings
from feedline.data.finding.files import stamp_of
from feedline.data.imported import index_of
from feedline.data.protos import bare_header, serialize
from feedline.data.schema.inference import Layout
from feedline.data.source import Source
from feedline.errors import ConfigError, DataError, RecordError
from feedline.plugin.kinds import Importer


@dataclass(frozen=True)
class InPlace(Source):
    _names_files = True

    _: KW_ONLY
    importer: Importer
    stated: Collection[str] = dataclasses.field(default=(), repr=False, compare=False)  # its options that were set
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the settings that its index depends on
    sketch: bool = False
    bare: bool = False  # its records hold only their labels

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
        with not_collecting():
            return index_of(self.importer, self.path, self.index)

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
        if self.bare:
            return self._entry(number, 0)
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

    def _labels_only(self) -> Self:
        return dataclasses.replace(self, bare=True)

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


def load_file(importer: Importer, key: str, path: str, labels: bytes) -> Mapping[str, Any]:
    try:
        return importer.load_file(key, Path(path), labels)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None


@functools.lru_cache(4096)
def _bare_picture(key: str, size: tuple[int, int]) -> bytes:
    return serialize({key: bare_header(*size)})

"""What every source promises."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import SkipTest

import numpy as np

from feedline.config.settings import Data, Settings
from feedline.data.finding.recognition import named_reader
from feedline.data.opening import find_splits, open_index
from feedline.data.schema.stored_keys import values_of
from feedline.data.source import Source
from feedline.data.storage.checksums import checksum_of
from feedline.data.storage.index import Index
from feedline.errors import DataError
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Format
from feedline.plugin.record import Record
from feedline.plugin.registry import registry
from feedline.testing.following import require
from feedline.testing.kit.checks import check
from feedline.testing.samples import sample_rows

_MOST_READ = 64


@dataclass(frozen=True)
class KitChecksum(Format):
    def __call__(self, record: Record) -> Example:
        return Example({"checksum": Field(checksum_of(record.serialized))})


@dataclass(eq=False)
class SourceFixture:
    """A source with data to read: the given files, or samples that it writes itself."""

    cls: type[Source]
    options: Mapping[str, Any] | None = None
    files: str | os.PathLike[str] | None = None

    @property
    def node(self) -> dict[str, Any]:
        return {"name": self.cls.name, **((self.cls.example_options or {}) if self.options is None else self.options)}

    @functools.cached_property
    def path(self) -> str:
        return os.fspath(self.files) if self.files else self.written(sample_rows())

    @functools.cached_property
    def index(self) -> Index:
        return self.open(self.path)

    @functools.cached_property
    def records(self) -> list[bytes]:
        return [self.index.read(number) for number in range(min(len(self.index), _MOST_READ))]

    def open(self, path: str) -> Index:
        return open_index(find_splits(path, named_reader(self.node)), Settings(Data(split="all")))

    def written(self, rows: list[dict[str, Any]]) -> str:
        source: Any = named_reader(self.node)
        if (path := source.write_samples(Path(tempfile.mkdtemp(dir=self._scratch.name)), rows)) is None:
            require(self.files, "it has no data to be tried on. Write `write_samples`, or give the test `files`.")
            raise SkipTest("it has no `write_samples`")
        return os.fspath(path)

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="feedline-")


@check(["source"])
def recognizes_its_files(fixture: SourceFixture) -> None:
    if not fixture.cls.suffixes and fixture.cls.recognizes.__func__ is Source.recognizes.__func__:  # type: ignore[attr-defined]
        raise SkipTest("it is only ever chosen by `data.source`")
    found = next(iter(find_splits(fixture.path).values()))[0].name
    require(found == fixture.cls.name, f"its files are read as {found!r}. Raise its `precedence`.")


@check(["source"])
def reads_what_was_written(fixture: SourceFixture) -> None:
    rows = sample_rows()
    index = fixture.open(fixture.written(rows))
    require(len(index) == len(rows), f"it finds {len(index)} records where {len(rows)} were written.")
    for number, row in enumerate(rows):
        features = (values_of(index.read(number)) or ({}, {}))[0].values()
        has_image = any(row["image"] in each for each in features)
        has_label = any(list(each) == [row["label"]] for each in features)
        require(has_image and has_label, f"record {number} does not hold the image and the label of row {number}.")


@check(["source"])
def same_record_every_way(fixture: SourceFixture) -> None:
    index, records, numbers = fixture.index, fixture.records, range(len(fixture.records))
    remedy = "`read` must depend on its number alone, so keep no open file or position in the source."
    require([index.read(number) for number in reversed(numbers)] == records[::-1], f"the order matters. {remedy}")
    with ThreadPoolExecutor(8) as pool:
        require(list(pool.map(index.read, [*numbers] * 8)) == records * 8, f"threads disturb each other. {remedy}")
    again = fixture.open(fixture.path)
    require(list(map(again.read, numbers)) == records, "with its index from the cache, it gives other records.")
    scanned = (record for file in index.files for record in file.scan())
    require(all(map(bytes.__eq__, records, scanned)), "`scan` and `read` give different records.")


@check(["source"])
def fingerprint_follows_the_records(fixture: SourceFixture) -> None:
    def fingerprint(rows: list[dict[str, Any]]) -> list[str]:
        return [file.fingerprint for file in fixture.open(fixture.written(rows)).files]

    rows = sample_rows()
    first = fingerprint(rows)
    require(fingerprint(rows) == first, "the same data in another folder has another fingerprint, so it cannot resume.")
    rows[3]["label"] = rows[2]["label"]
    require(fingerprint(rows) != first, "a changed label leaves the fingerprint as it was, so a resume would miss it.")


@check(["source"])
def notices_a_cut(fixture: SourceFixture) -> None:
    whole, silent = fixture.open(fixture.written(sample_rows())), 0
    for more in 0, 5:  # one cut may fall exactly between two records
        path = fixture.written(sample_rows())
        file = fixture.open(path).files[0].name
        os.truncate(file, os.path.getsize(file) // 2 + more)
        with suppress(DataError):
            cut = fixture.open(path)
            for number in range(len(cut)):
                require(cut.read(number) == whole.read(number), f"in a cut file, record {number} is read wrongly.")
            silent += len(cut) < len(whole)
    require(silent < 2, "a file that is cut off passes for a shorter one. Raise an error, or report it in `faults`.")


@check(["source"], graph=True)
def epochs_and_resume(fixture: SourceFixture) -> None:
    count, wanted = len(fixture.index), checksum_of(fixture.records).numpy()
    for read in "random", "stream":
        data = {"files": fixture.path.replace("${", "\\${"), "source": fixture.node, "split": "all", "read": read}
        with registry().including(KitChecksum):
            pipe = Pipeline({"data": data, "format": {"name": KitChecksum.name}, "batch_size": count})
        features, labels = next(pipe.dataset().as_numpy_iterator())
        order = np.argsort(features["record"])
        require(np.array_equal(features["record"][order], np.arange(count)), "an epoch lacks some records.")
        require(
            np.array_equal(labels["checksum"][order][: len(wanted)], wanted),
            "a dataset gets other records than `read`.",
        )
    second, resumed = (
        next(each.as_numpy_iterator()) for each in (pipe.dataset().skip(1), pipe.resume(pipe.state(1)).dataset())
    )
    require(np.array_equal(second[1]["checksum"], resumed[1]["checksum"]), "a resumed run gets other records.")

"""Keeping the files of an importer's validation and test splits out of its training split."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from feedline.base.cache import digest
from feedline.data.finding.files import File
from feedline.data.finding.splits import usual_split
from feedline.data.in_place import InPlace
from feedline.data.source import Source
from feedline.data.storage.index import IndexedFile
from feedline.data.storage.indexing import indexed
from feedline.errors import DataError
from feedline.plugin.conversion import Conversion
from feedline.plugin.kinds import Format, Importer


def held_out_from(split: str, splits: Mapping[str, Sequence[Source]]) -> list[tuple[str, Source]]:
    """The sources that a split must share no file with, each with the name of its own split."""
    return [
        (name, source)
        for name, sources in splits.items()
        for source in sources
        if usual_split(split) == "train" and usual_split(name) in ("validation", "test")
        if source._names_files and source not in splits[split]
    ]


def without_held_out(file: IndexedFile, held_out: Sequence[tuple[str, Source]]) -> IndexedFile:
    source: Any = file.source
    for name, other in held_out:
        with contextlib.suppress(DataError):  # what is wrong with that split is told when it is read
            origins = indexed(other, File(other.path)).source.index["origins"]
            source = source.without(origins, f"records left out, since the split {name!r} has their files too")
    if source is file.source:
        return file
    if not len(source):
        raise DataError(f"all training files of {file.name} are in its validation or test split too. Separate them.")
    fingerprint = source.fingerprint()
    return replace(file, source=source, identity=digest((file.identity, fingerprint)), fingerprint=fingerprint)


def conversion_without_held_out(
    conversion: Conversion, importer: Importer, source: Path, whole: Importer
) -> Conversion:
    """`importer` has made the `conversion` of a training split, and `whole` is the same without a choice of split."""

    def in_place(reader: Importer) -> InPlace:  # a bare Format reads no masks
        return InPlace(importer=reader.for_format(Format()) or reader, path=os.path.abspath(source))

    splits = in_place(whole).find_splits()
    if not (held_out := [each for name in splits for each in held_out_from(name, splits)]):
        return conversion
    all_records = indexed(own := in_place(importer), File(own.path))
    rest = without_held_out(all_records, held_out).source
    kept = set(rest.index["numbers"].tolist())

    def records() -> Iterator[Any]:
        yield from (record for number, record in enumerate(conversion.records) if number in kept)
        conversion.notes.update({note: n for note, n in rest.notes().items() if note not in all_records.source.notes()})

    return replace(conversion, records=records(), count=len(kept))

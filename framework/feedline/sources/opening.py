"""From `data.files`, or from rows in memory, to the index of the split that a config reads."""

from __future__ import annotations

import functools
import itertools
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from feedline.config.settings import Settings
from feedline.errors import ConfigError, DataError
from feedline.plugin.kinds import Format
from feedline.sources.checksums import with_checksums
from feedline.sources.copier import Copier
from feedline.sources.files import File, absent, find_paths, warn_of_missing_shards
from feedline.sources.in_place import InPlace, under_settings
from feedline.sources.index import Index, IndexedFile, oversized
from feedline.sources.indexing import first_keys, indexed, naming
from feedline.sources.memory import InMemory
from feedline.sources.recognition import Reader, compression_of, name_of, source_for
from feedline.sources.source import Source, has_ops
from feedline.sources.splits import Split, choose_split, warn_of_merged_splits
from feedline.terminal import progress

log = logging.getLogger("feedline")
_MOST_IN_PLACE = 100  # an importer looks around each path, so the time grows with the square of their number
Splits = Mapping[str, Sequence[Source]]
"""A source for each file, by the name of its split, or under "" where the data states none."""


def find_splits(patterns: str | Sequence[str], named: Reader | None = None, format: Format | None = None) -> Splits:
    splits: dict[str, list[Source]] = {}
    for number, path in enumerate(paths := find_paths(patterns)):
        source = source_for(File(path), named, format)
        if isinstance(source, InPlace) and not number and len(paths) > _MOST_IN_PLACE:
            raise DataError(
                f"`data.files` names {len(paths)} paths, and {name_of(source)!r} would read each as a dataset of its "
                f"own. It takes {_MOST_IN_PLACE} at most. Name their folder, {os.path.commonpath(paths)}."
            )
        with naming(source, path):
            found = {name: sources for name, sources in source.find_splits().items() if sources}
        if not found:
            raise DataError(f"{path} holds no file for the source {name_of(source)!r}. Name the files or a glob.")
        for name, sources in found.items():
            splits.setdefault(name, []).extend(sources)
    if "" in splits and len(splits) > 1:
        raise DataError(f"{splits[''][0].path} belongs to no split, unlike the other data. Join them with `data.mix`.")
    return splits


def open_index(splits: Splits, settings: Settings) -> Index:
    """The index of the split that the settings choose."""
    place = next(iter(splits.values()))[0].path
    split = choose_split(settings.data.split, settings.training, [name for name in splits if name], place)
    index = _open(splits, split, settings)
    _report(index)
    if settings.renderer == "graph" and index.has_ops:
        index = with_checksums(index)
    if split.opposite:
        return replace(index, opposite=functools.partial(_open, splits, Split(split.opposite), settings))
    return index


def _open(splits: Splits, split: Split, settings: Settings) -> Index:
    chosen = itertools.chain(*splits.values()) if split.name == "all" else splits[split.name]
    sources = sorted({(source.path, repr(source)): source for source in chosen}.values(), key=lambda each: each.path)
    sources = [under_settings(source, settings) for source in sources]
    if isinstance(sources[0], InMemory):
        files = [IndexedFile(each, each.path, None, each.fingerprint(), first_keys(each)) for each in sources]
        streams = settings.data.read == "stream"
    else:
        files, streams = _open_files(_present(sources, split, len(splits)), settings)
    if settings.service.address and not has_ops(sources[0]):
        problem = f"cannot read {files[0].name}, since its source needs Python. Convert the data to TFRecord files."
        raise ConfigError(problem, "service.address")
    return _index(files, settings, streams, split)


def _present(sources: list[Source], split: Split, splits: int) -> list[Source]:
    """Data may state files that are not there. Reading all splits goes on with the rest, as for any folder."""
    if (other := next((each for each in sources if name_of(each) != name_of(sources[0])), None)) is not None:
        raise DataError(
            f"{sources[0].path} is {name_of(sources[0])}, but {other.path} is {name_of(other)}. Narrow `data.files`, "
            "or join them with `data.mix`."
        )
    if missing := absent([source.path for source in sources]):
        what = "the data" if split.name == "all" else f"the split {split.name!r}"
        problem = f"{len(missing)} of the {len(sources)} files of {what} are missing, first {missing[0]}."
        if split.name != "all" or splits == 1 or len(missing) == len(sources):
            raise DataError(f"{problem} Add them, or set `data.split` to another split.")
        log.warning(problem)
        gone = set(missing)
        return [source for source in sources if source.path not in gone]
    warn_of_missing_shards([source.path for source in sources])
    if splits == 1:
        warn_of_merged_splits([source.path for source in sources])
    return sources


def _open_files(sources: list[Source], settings: Settings) -> tuple[list[IndexedFile], bool]:
    """The indexed files, and whether they are streamed."""
    read, first, files = settings.data.read, sources[0], [File(source.path) for source in sources]
    sources = [replace(each, compression=compression_of(each, file)) for each, file in zip(sources, files, strict=True)]
    streams = read == "stream" or (read == "auto" and has_ops(first) and any(each.compression for each in sources))
    with progress("Indexing", sum(file.size for file in files)) as bar:
        copier = Copier(settings, streams, bar)
        copier.plan_fetches(first, files)
        opened, done = [], 0
        for source, file in zip(sources, files, strict=True):
            opened.append(copier.with_packed_scan(indexed(copier.local(source, file), file)))
            bar.update(done := done + file.size)
    return opened, streams


def _index(files: list[IndexedFile], settings: Settings, streams: bool, split: Split) -> Index:
    limits, starts = settings.limits, np.cumsum([0, *(len(file.source) for file in files)])
    if not starts[-1]:
        names = ", ".join(file.name for file in files[:5])
        raise DataError(f"there are no records in {names}. Was their conversion cut short?")
    if starts[-1] > limits.records:
        raise DataError(
            f"{files[0].name}: the data has {starts[-1]} records, above `limits.records` ({limits.records})."
        )
    faults: dict[int, str] = {}
    for start, file in zip(starts.tolist(), files, strict=False):
        faults |= {start + number: file.named(problem) for number, problem in file.source.faults().items()}
        if (sizes := file.source.sizes()) is not None:
            for number in np.flatnonzero(sizes > limits.record_bytes).tolist():
                faults[start + number] = oversized(sizes[number], limits.record_bytes)
    return Index(files, starts, faults, limits.record_bytes, streams, _agreed_overrides(files), split)


def _agreed_overrides(files: Sequence[IndexedFile]) -> list[str]:
    """What any of the files needs. They must mean the same by their keys and class ids.

    An importer suggests an experiment by what a split happens to hold, so there the largest split's counts.
    """
    needs: dict[str, tuple[object, str]] = {}
    for file in sorted(files, key=lambda file: -len(file.source)):
        stated = {"layout": file.source.layout(), **dict(each.split("=", 1) for each in file.source.overrides())}
        for key, value in stated.items():
            may_differ = key == "experiment" and isinstance(file.source, InPlace)
            if needs.setdefault(key, (value, file.name))[0] != value and not may_differ:
                names = " and ".join(sorted([needs[key][1], file.name]))
                raise DataError(
                    f"{names} differ in their {key}, so they are not one dataset. "
                    "Narrow `data.files`, or join them with `data.mix`."
                )
    return [f"{key}={value}" for key, (value, _) in needs.items() if key != "layout"]


def _report(index: Index) -> None:
    notes = Counter[str]()
    for file in index.files:
        notes.update(file.source.notes())
        if not len(file.source):
            log.warning(f"{file.name} holds no records.")
    if counted := [f"{note}: {count}" for note, count in notes.items() if count]:
        others = f" and {len(index.files) - 1} more" if len(index.files) > 1 else ""
        log.warning(f"{index.files[0].name}{others}: {'; '.join(counted)}.")

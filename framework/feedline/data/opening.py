"""From `data.files`, or from rows in memory, to the index of the split that a config reads."""

from __future__ import annotations

import functools
import itertools
import logging
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import PIL.Image

from feedline.base.terminal import progress
from feedline.config.options import stated
from feedline.config.settings import Limits, Settings
from feedline.data.finding.files import File, absent, find_paths, missing_shards
from feedline.data.finding.held_out import held_out_from, without_held_out
from feedline.data.finding.recognition import Reader, compression_of, source_for
from feedline.data.finding.splits import (
    SIDES,
    Split,
    choose_split,
    divided,
    split_words,
    splits_of_files,
    stem_of,
    usual_split,
)
from feedline.data.protos import oversized
from feedline.data.schema.stored_keys import has_other_images
from feedline.data.source import Source, has_ops
from feedline.data.storage.checksums import with_checksums
from feedline.data.storage.copier import Copier
from feedline.data.storage.index import Index, IndexedFile
from feedline.data.storage.indexing import first_keys, indexed, naming
from feedline.errors import ConfigError, DataError
from feedline.plugin.kinds import Format

log = logging.getLogger("feedline")
_MOST_IN_PLACE = 100  # an importer looks around each path, so the time grows with the square of their number
_OF_ONE_FILE = ("categories", "image_id", "fullest", "stored")  # parts of a layout that files need not agree on
Splits = Mapping[str, Sequence[Source]]
"""A source for each file, by the name of its split, or under "" where the data states none."""


def find_splits(
    patterns: str | Sequence[str],
    named: Reader | None = None,
    format: Format | None = None,
    earlier_rules: bool = False,
) -> Splits:
    splits: dict[str, list[Source]] = {}
    for number, path in enumerate(paths := find_paths(patterns)):
        source = source_for(File(path), named, format, earlier_rules)
        if source._names_files and not number and len(paths) > _MOST_IN_PLACE:
            raise DataError(
                f"`data.files` names {len(paths)} paths, and {source.name!r} would read each as a dataset of its "
                f"own. It takes {_MOST_IN_PLACE} at most. Name their folder, {os.path.commonpath(paths)}."
            )
        with naming(source, path):
            found = {name: sources for name, sources in source.find_splits().items() if sources}
        if not found:
            raise DataError(f"{path} holds no file for the source {source.name!r}. Name the files or a glob.")
        for name, sources in found.items():
            splits.setdefault(name, []).extend(sources)
    if "" in splits and len(splits) > 1:
        raise DataError(f"{splits[''][0].path} belongs to no split, unlike the other data. Join them with `data.mix`.")
    return splits


def open_index(splits: Splits, settings: Settings) -> Index:
    """The index of the split that the settings choose."""
    place = next(iter(splits.values()))[0].path
    splits = _merged(splits) if settings.data.earlier_rules else _kept_apart(splits, settings.data.split)
    split = choose_split(settings.data, settings.training, [name for name in splits if name], place)
    _require_use_of_fraction(split, settings, place)
    if settings.limits.pixels > max(Limits.pixels, PIL.Image.MAX_IMAGE_PIXELS or math.inf):
        PIL.Image.MAX_IMAGE_PIXELS = settings.limits.pixels  # Pillow has a limit too, and only one for the process
    index = _open(splits, split, settings)
    _report(index)
    if not (index.has_ops or index.source._names_files) and any(map(has_other_images, index.first_records(4, 4))):
        index = replace(index, overrides=[*index.overrides, "pixels.other_formats=true"])
    if settings.service.address and settings.pixels.other_formats:
        raise ConfigError("needs Python, which the workers of the data service cannot run.", "pixels.other_formats")
    if settings.renderer == "graph" and index.has_ops:
        index = with_checksums(index)
    if split.opposite:
        return replace(index, opposite=functools.partial(_open, splits, Split(split.opposite), settings))
    return index


def _merged(splits: Splits) -> Splits:
    """Under `data.earlier_rules`, files named as `train_extra-0-of-1` belong to the usual split in their name."""
    merged: dict[str, list[Source]] = {}
    for name, sources in splits.items():
        by_name = all(stem_of(source.path) == name for source in sources) and len(words := split_words(name)) == 1
        merged.setdefault(words.pop() if by_name else name, []).extend(sources)
    return merged


def _kept_apart(splits: Splits, wanted: str) -> Splits:
    """With the splits that only the names of the files state, and without one that only repeats the training split."""
    if wanted == "all":
        return splits
    if "" not in splits:
        train = next((sources for name, sources in splits.items() if usual_split(name) == "train"), None)
        return {
            name: own
            for name, own in splits.items()
            if own != train or own is train or (name == wanted and name not in SIDES)
        }
    if not divided(paths := [source.path for source in splits[""]]):
        return splits
    if splits[""][0]._names_files:  # each would number its classes by itself
        raise DataError(
            f"{' and '.join(paths[:3])} look like different splits. Name their folder, or set `data.split=all`."
        )
    named = named_splits(splits)
    return named if wanted != "auto" or "train" in map(usual_split, named) else splits  # held-out files are all meant


def named_splits(splits: Splits) -> Splits:
    """The splits that the source states, or else those that the names of the files do."""
    if "" not in splits:
        return splits
    named: dict[str, list[Source]] = {}
    for source, name in zip(splits[""], splits_of_files([each.path for each in splits[""]]), strict=True):
        named.setdefault(name, []).append(source)
    return named


def _require_use_of_fraction(split: Split, settings: Settings, place: str) -> None:
    """In a mix it may be meant for another dataset. Other splits may well be read under the config of a hash split."""
    data = settings.data
    if "validation_fraction" not in stated(data) or split.hashed or data.mix or data.earlier_rules:
        return
    if data.split in SIDES or (data.split == "auto" and settings.training):
        problem = f"would have no effect, since {place} has a held-out split of its own. Set it to null, "
        problem += "or name only the training data."
        if not split.opposite:
            problem = "has an effect only with `data.split=train` or `data.split=validation`. Set that too."
        raise ConfigError(problem, "data.validation_fraction")


def _open(splits: Splits, split: Split, settings: Settings) -> Index:
    names = [split.name] if split.name in ("all", *splits) else split.name.split("+")
    opened = [_open_split(splits, Split(name), settings) for name in names]
    return _index([file for files, _ in opened for file in files], settings, any(each for _, each in opened), split)


def _open_split(splits: Splits, split: Split, settings: Settings) -> tuple[list[IndexedFile], bool]:
    chosen = itertools.chain(*splits.values()) if split.name == "all" else splits[split.name]
    sources = sorted({_key(source): source for source in chosen}.values(), key=lambda each: each.path)
    if not sources[0]._has_file:
        files = [IndexedFile(each, each.path, None, each.fingerprint(), first_keys(each)) for each in sources]
        streams = settings.data.read == "stream"
    else:
        sources = _present(sources, split, len(splits), settings)
        files, streams = _open_files([source._under(settings) for source in sources], settings)
    held_out = [] if settings.data.earlier_rules else held_out_from(split.name, splits)
    held_out = [(name, source._under(settings)) for name, source in held_out]
    members = {name: set(map(_key, own)) for name, own in named_splits(splits).items() if name}
    files = [
        replace(without_held_out(file, held_out), splits=tuple(name for name in members if key in members[name]))
        for file, key in zip(files, map(_key, sources), strict=True)
    ]
    if settings.service.address and not has_ops(sources[0]):
        problem = f"cannot read {files[0].name}, since its source needs Python. Convert the data to TFRecord files."
        raise ConfigError(problem, "service.address")
    return files, streams


def _key(source: Source) -> tuple[str, str]:
    return source.path, repr(source)


def _present(sources: list[Source], split: Split, splits: int, settings: Settings) -> list[Source]:
    """Data may state files that are not there. Reading all splits goes on with the rest, as for any folder."""
    if (other := next((each for each in sources if each.name != sources[0].name), None)) is not None:
        raise DataError(
            f"{sources[0].path} is {sources[0].name}, but {other.path} is {other.name}. Narrow `data.files`, "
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
    for problem in missing_shards(_unnamed(sources, settings)):
        if settings.on_bad_record == "error" and not settings.data.earlier_rules:
            raise DataError(f"{problem} Add them, or go on without by listing the files or with `on_bad_record=skip`.")
        log.warning(problem)
    return sources


def _unnamed(sources: list[Source], settings: Settings) -> list[str]:
    """The paths that a folder or a glob stands for."""
    given = filter(None, [settings.data.files, *(entry.files for entry in settings.data.mix.values())])
    patterns = (pattern for each in given for pattern in (each.split(",") if isinstance(each, str) else each))
    named = {path for each in patterns for path in (each, os.path.abspath(os.path.expanduser(each.strip())))}
    return [source.path for source in sources if source.path not in named]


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
    unlike = {file.keys: file for file in files if len(file.source)}  # one for each set of keys
    for file in sorted(files, key=lambda file: -len(file.source)):
        layout = {name: field for name, field in file.source.layout().items() if name not in _OF_ONE_FILE}
        stated = {"layout": layout, **dict(each.split("=", 1) for each in file.source.overrides())}
        if len(unlike) > 1 and unlike.get(file.keys) is file and (task := _task_of(file)):
            stated["kind of labels"] = task
        for key, value in stated.items():
            may_differ = key == "experiment" and file.source._names_files
            if needs.setdefault(key, (value, file.name))[0] != value and not may_differ:
                names = " and ".join(sorted([needs[key][1], file.name]))
                raise DataError(
                    f"{names} differ in their {key}, so they are not one dataset. "
                    "Narrow `data.files`, or join them with `data.mix`."
                )
    return [f"{key}={value}" for key, (value, _) in needs.items() if key not in ("layout", "kind of labels")]


def _task_of(file: IndexedFile) -> str | None:
    """A list that a record lacks reads as empty, so a file without boxes would pass for one without objects."""
    return Index([file], np.array([0, len(file.source)]), {}, Limits.record_bytes).schema.experiment


def _report(index: Index) -> None:
    notes = Counter[str]()
    for file in index.files:
        notes.update(file.source.notes())
        if not len(file.source):
            log.warning(f"{file.name} holds no records.")
    if counted := [f"{note}: {count}" for note, count in notes.items() if count]:
        others = f" and {len(index.files) - 1} more" if len(index.files) > 1 else ""
        log.warning(f"{index.files[0].name}{others}: {'; '.join(counted)}.")

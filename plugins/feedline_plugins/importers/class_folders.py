"""Files in folders that tell their class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

import feedline
from feedline_plugins.formats.label_map import LabelMap
from feedline_plugins.importers.files import is_hidden

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing", "eval", "dev"}


def files_under(source: Path, suffixes: Collection[str]) -> tuple[list[Path], Counter[str]]:
    """The visible files at any depth, sorted, and a note of those of other types. A class folder may be a link."""
    if not source.is_dir():
        raise feedline.DataError(f"{source} is no folder. Give the folder that holds the files.")
    found = (path for top in source.iterdir() for path in (top, *top.glob("**/*")) if path.is_file())
    visible = sorted(path for path in found if not is_hidden(path, source))
    others = (path.suffix.lower() for path in visible if path.suffix.lower() not in suffixes)
    notes = Counter(f"other files left out ({suffix or 'no suffix'})" for suffix in others)
    return [path for path in visible if path.suffix.lower() in suffixes], notes


def folder_classes(files: Iterable[Path], source: Path) -> list[str]:
    """Each file's class: the folder directly under `source` that it lies in."""
    places = [path.relative_to(source).parts for path in files]
    if loose := [parts[0] for parts in places if len(parts) == 1]:
        raise feedline.DataError(f"{source / loose[0]} lies in no class folder. Move it into one, or out of {source}.")
    names = [parts[0] for parts in places]
    if {name.lower() for name in names} <= _SPLITS:
        splits = ", ".join(sorted(set(names)))
        raise feedline.DataError(f"{source} holds splits ({splits}), not classes. Convert one, as {source / names[0]}.")
    return names


def class_ids(names: Iterable[str], label_map: Path | None) -> dict[str, int]:
    """The label map's ids, or else ids from 1 in the order of the sorted names."""
    if label_map is None:
        return {name: id for id, name in enumerate(sorted(set(names)), 1)}
    ids = {name: id for id, name in LabelMap.read(str(label_map)).names.items()}
    if missing := sorted(set(names) - set(ids)):
        raise feedline.DataError(f"{label_map}: {feedline.unknown('class', missing[0], ids)}")
    return ids


def mixed(count: int) -> list[int]:
    """A fixed order that mixes the classes. A reader that streams would otherwise get them one after the other."""
    return np.random.default_rng(0).permutation(count).tolist()

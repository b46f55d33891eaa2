"""Files in folders that tell their class."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import feedline
from feedline_plugins.formats.label_map import LabelMap
from feedline_plugins.sources.importing.files import ending, entries, glimpse, name_below
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.media import Medium
from feedline_plugins.sources.importing.splits import SPLITS, _SplitImporter, chosen_split, split_in, split_of_folder

_LABEL_SUFFIXES = (".json", ".jsonl", ".xml", ".txt", ".csv", ".tsv", ".xlsx", ".yaml", ".yml", ".mat", ".npy", ".npz")
_NO_LABELS = re.compile("readme|licen[sc]e|copying|notice|citation|attribution", re.IGNORECASE)
_INPUTS = re.compile("image|img|rgb|photo|frame|input", re.IGNORECASE)
_TARGETS = re.compile("mask|label|^ann|^gt|_gt|truth|seg|depth|target|trimap", re.IGNORECASE)
_NO_CLASSES = re.compile(r"images?|imgs?|audio|wavs?|videos?|clips|fold[_ -]?\d+", re.IGNORECASE)


def plain_files(source: Path, suffixes: Collection[str]) -> list[Path]:
    """A few files with these suffixes. No files if the folder seems to hold labels too, which would be lost."""
    files = glimpse(source)
    if not ending(files, suffixes) or any(not _NO_LABELS.search(path.name) for path in ending(files, _LABEL_SUFFIXES)):
        return []
    folders = {part for path in files for part in path.parts[len(source.parts) : -1]}
    targets = set(filter(_TARGETS.search, folders))
    loose = any(path.parent == source for path in ending(files, suffixes))
    return [] if targets and (loose or any(map(_INPUTS.search, folders - targets))) else ending(files, suffixes)


def split_folders(source: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The folder of each split, if all folders that hold such files are named for one."""
    found: dict[str, Path] = {}
    folders, files = entries(source)
    for folder in folders if not ending(files, suffixes) else ():
        if ending(glimpse(folder), suffixes):
            if not (name := split_of_folder(folder.name)):
                return _beside_others(folders)
            if found.setdefault(name, folder) != folder:
                raise feedline.DataError(f"both {found[name]} and {folder} are a {name} split. Name one of them.")
    return {name: found[name] for name in SPLITS if name in found}


def _beside_others(folders: list[Path]) -> dict[str, Path]:
    """Beside other folders, `train` is a class, unless there is a second split and both have folders inside."""
    named = {split_of_folder(each.name): each for each in folders if split_of_folder(each.name) and entries(each)[0]}
    return {name: named[name] for name in SPLITS if name in named} if len(named) > 1 else {}


def may_be_class(folder: str) -> bool:
    return not (_NO_CLASSES.fullmatch(folder) or split_in(folder))


def has_classes(files: Sequence[Path], root: Path, ledger: Ledger) -> bool:
    """Whether the files lie in folders, other than such as `images` and `fold1`."""
    names = {path.parts[len(root.parts)] for path in files if len(path.parts) > len(root.parts) + 1}
    return bool(names) and (ledger.earlier_rules or not all(map(_NO_CLASSES.fullmatch, names)))


def folder_classes(files: Iterable[Path], source: Path) -> list[str]:
    """Each file's class: the folder directly under `source` that it lies in."""
    places = [path.parts[len(source.parts) :] for path in files]
    if loose := [parts[0] for parts in places if len(parts) == 1]:
        raise feedline.DataError(f"{source / loose[0]} lies in no class folder. Move it into one, or out of {source}.")
    return [parts[0] for parts in places]


def all_folder_classes(groups: dict[Path, list[Path]], ledger: Ledger) -> set[str]:
    """The classes of all splits, empty folders too, so that splits agree on the ids."""
    filled = {
        path.parts[len(root.parts)]
        for root, files in groups.items()
        for path in files
        if len(path.parts) > len(root.parts) + 1
    }
    empty = {folder.name for root in groups for folder in entries(root)[0] if entries(folder, 9) == ([], [])}
    if empty - filled:
        ledger.notes["empty class folders, which keep their ids"] = len(empty - filled)
    return filled | empty


def class_ids(names: Iterable[str], known: Iterable[str], label_map: Path | None, ledger: Ledger) -> dict[str, int]:
    """The label map's ids, which must cover `names`, or else ids from 1 in the order of the sorted `known` names."""
    if label_map is None:
        return {name: id for id, name in enumerate(sorted({*names, *known}), 1)}
    ids = {name: id for id, name in LabelMap.read(str(ledger.use(label_map))).names.items()}
    if missing := sorted(set(names) - set(ids)):
        raise feedline.DataError(f"{label_map}: {feedline.unknown('class', missing[0], ids)}")
    return ids


def conversion(
    medium: Medium, files: Sequence[Path], root: Path, names: Sequence[str], ids: Mapping[str, int]
) -> feedline.Conversion:
    """A record of each file. `names` holds the class of each, if they have classes."""
    label_map = medium.state({id: name for name, id in ids.items()} if names else {})
    medium.ledger.state("stored", None, by_class=bool(names))

    def record(number: int) -> dict[str, Any]:
        label = {medium.id_key: ids[names[number]], medium.text_key: names[number]} if names else {}
        return medium.record(files[number], name_below(files[number], root)) | label

    order = mixed(len(files)) if names else range(len(files))
    return medium.ledger.conversion(order, record, files.__getitem__, label_map)


def mixed(count: int) -> list[int]:
    """A fixed order that mixes the classes. A reader that streams would otherwise get them one after the other."""
    return np.random.default_rng(0).permutation(count).tolist()


@dataclass(frozen=True, kw_only=True)
class _FolderImporter(_SplitImporter):
    """Its files lie in folders, of splits or of classes or of both."""

    suffixes: ClassVar[tuple[str, ...]]
    absence: ClassVar[str]  # ends the message about a folder without such files

    def _files(self, source: Path) -> tuple[Ledger, Path, dict[Path, list[Path]]]:
        """A ledger, the folder to read, and the files of each split's folder. Without splits, that is `source`."""
        ledger, folders = self._ledger(source), self._splits(source)
        root = folders.get(chosen_split(self.split, folders, source), source)
        if source.is_file():
            return ledger, source.parent, {source.parent: [source]}
        files, depth = ending(ledger.files, self.suffixes), len(source.parts)
        groups = {folder: [path for path in files if path.parts[depth] == folder.name] for folder in folders.values()}
        ledger.leave(path for folder, paths in groups.items() if folder != root for path in paths)
        ledger.leave(files if groups else (), "in no split")
        if not groups.get(root, files):
            raise feedline.DataError(f"{root} holds no {self.absence}.")
        return ledger, root, groups or {source: files}

    def _splits(self, source: Path) -> dict[str, Path]:
        return split_folders(source, self.suffixes)


def with_classes(folders: dict[str, Path]) -> dict[str, Path]:
    """A split without class folders, as test sets often are, has no labels to read."""
    return {name: folder for name, folder in folders.items() if entries(folder, 1000)[0]}

"""The splits that a dataset states by the names of its folders and files."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import feedline
from feedline_plugins.sources.importing.files import ending, entries, read_lines
from feedline_plugins.sources.importing.ledger import Ledger, _Importer

SPLITS = ("train", "val", "test")
_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SHORT = {"trainval": "train", "tr": "train", "te": "test"}
_AMONG_WORDS = re.compile(
    r"(?<![a-z])(trainval|train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval|(?<=-)t[re])"
    r"(?:(?:data)?set|data|list|annot|(?:label|image|mask|annotation)s?)?(?![a-z])"
)
_FOLDER = re.compile(r"(?:(?:obj|images|labels)_)?([a-z]+)(?:_?\d{4}|[_-](?:data|set|images|labels|annotations))?")


@dataclass(frozen=True, kw_only=True)
class _SplitImporter(_Importer):
    split: str | None = None
    """The one to read, where SOURCE states splits: `train`, `val` or `test`. In place, `data.split` chooses."""

    def find_splits(self, source: Path) -> Mapping[str, tuple[feedline.Importer, Path]]:
        stated = () if self.split else self._splits(source)
        return {name: (replace(self, split=name), source) for name in stated if name} or {"": (self, source)}

    def _splits(self, source: Path) -> Collection[str]:
        raise NotImplementedError


def chosen_split(wanted: str | None, stated: Collection[str], source: Path) -> str:
    """The one to read. It is "" where the data states none."""
    names = [name for name in stated if name]
    if wanted is None and len(names) > 1:
        raise feedline.DataError(f"{source} holds the splits {', '.join(names)}. Choose one with --split.")
    if wanted is None:
        return next(iter(names), "")
    if (name := usual_name(wanted) or wanted) not in names:
        raise feedline.DataError(f"{source} has no split {wanted!r}. It states {', '.join(names) or 'none'}.")
    return name


def usual_name(word: str) -> str:
    """`train`, `val` or `test`, or "" for a word that names no split."""
    return _WORDS.get(word.lower(), "")


def split_of_folder(name: str) -> str:
    """As in `valid`, `train2017` and `obj_train_data`."""
    match = _FOLDER.fullmatch(name.lower())
    return usual_name(match[1]) if match else ""


def split_in(name: str) -> str:
    """The one split that a longer name states, as `trainLabels`, `valannot` and `ISIC2018_Training_Input` do."""
    found = {usual_name(word) or _SHORT[word] for word in _AMONG_WORDS.findall(name.lower())}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else ""


def by_lists(files: Iterable[Path], others: Iterable[Path], ledger: Ledger) -> dict[str, list[Path]]:
    """Files by the lists among the `others`, such as `val.txt`, that name them or their folders. Empty without any."""
    listed: dict[str, str] = {}
    lists = [path for path in ending(others, [".txt"]) if split_in(path.stem)]
    for path in sorted(lists, key=lambda path: SPLITS.index(split_in(path.stem))):  # so that held-out ones win
        ledger.depend(path)
        with suppress(feedline.DataError):  # it is no list
            names = (PureWindowsPath(line.split()[0]) for line in read_lines(path))
            listed |= {each: split_in(path.stem) for name in names for each in (name.stem, name.name)}
    groups: dict[str, list[Path]] = {}
    for path in files:
        groups.setdefault(listed.get(path.stem) or listed.get(path.parent.name, ""), []).append(path)
    if groups.keys() <= {"", "train"}:
        return {}
    for path in lists:
        ledger.use(path)
    return groups if "train" in groups else {name or "train": own for name, own in groups.items()}


def voc_lists(source: Path, roots: Iterable[Path], task: str) -> dict[str, Path]:
    """Each split's list of images in `ImageSets/<task>`, a folder that only one of the `roots` may have."""
    folders = [folder for root in roots if (folder := root / "ImageSets" / task).is_dir()]
    if len(folders) > 1:
        raise feedline.DataError(f"{source} holds several datasets, such as {folders[0].parents[1]}. Name one.")
    found = {usual_name(path.stem): path for folder in folders for path in ending(entries(folder)[1], [".txt"])}
    return {name: found[name] for name in SPLITS if name in found}


def by_split(
    files: Iterable[Path], source: Path, split_of: Callable[[str], str] = split_of_folder
) -> dict[str, list[Path]]:
    """Files by the first folder below `source` that names a split. Those of no split are under "".

    One such name among folders that have none is just a name, as `train` may be a class.
    """
    groups: dict[str, list[Path]] = {name: [] for name in (*SPLITS, "")}
    names: dict[Path, str] = {}
    for path in (files := list(files)):
        if (folder := path.parent) not in names:
            parts = folder.relative_to(source).parts if path != source else ()
            names[folder] = next(filter(None, map(split_of, parts)), "")
        groups[names[folder]].append(path)
    groups = {name: paths for name, paths in groups.items() if paths}
    return {"": files} if "" in groups and len(groups) < 3 else groups

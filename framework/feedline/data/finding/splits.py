"""The splits that data states, and which of them a config reads."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from feedline.config.settings import Data
from feedline.data.finding.slices import Part, parts_of
from feedline.errors import ConfigError, DataError, unknown

log = logging.getLogger("feedline")
_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "dev", "eval"),
    "test": ("test", "testing"),
}
_USUAL = {word: split for split, words in _WORDS.items() for word in words}
_SHARD = re.compile(r"(?P<stem>[^.]+?)(\.\w+)?-\d+-of-\d+")
SIDES = ("train", "validation")


@dataclass(frozen=True)
class Split:
    """What `data.split` comes to for one dataset."""

    name: str = "all"  # one of the data's own, or all of them
    hashed: bool = False  # the config's side of the hash split is still to be chosen from it
    opposite: str | None = None  # the held-out split of a training split, and the other way round
    parts: tuple[Part, ...] = ()  # the slices that are still to be taken, each named for a split of the data's own


def choose_split(data: Data, training: bool, stated: Collection[str], place: str) -> Split:
    """`stated` holds the names of the data's own splits, if it has any."""
    training |= bool(data.folds)  # both sides of a fold come from the training split
    parts = [] if data.split in stated else parts_of(data.split)
    if not parts and not data.folds:
        return _plain_split(data.split, training, stated, place)
    wanted = [part.name for part in parts] or ["auto" if data.split in SIDES else data.split]
    splits = [_plain_split(name, training, stated, place) for name in wanted]
    if data.folds and any(split.hashed and name == "validation" for name, split in zip(wanted, splits, strict=True)):
        raise ConfigError(f"{place} has no validation split to divide into folds.", "data.split")
    own = tuple(  # folds take the place of the hash split
        part._replace(name=split.name, side=part.name if split.hashed and not data.folds else "")
        for part, split in zip(parts, splits, strict=False)
    )
    names = list(dict.fromkeys(split.name for split in splits))
    opposite = splits[0].opposite if len(names) == 1 and not data.folds else None
    return Split("all" if "all" in names else "+".join(names), any(part.side for part in own), opposite, own)


def _plain_split(wanted: str, training: bool, stated: Collection[str], place: str) -> Split:
    train, held_out = _named(stated, "train"), _named(stated, "validation") or _named(stated, "test")
    if wanted == "all":
        return Split()
    if wanted == "auto" and len(stated) < 2:
        if stated and training != bool(train):
            log.warning(f"{place} has only the split {next(iter(stated))!r}, so that is read.")
        return Split()
    side = wanted if wanted != "auto" else "train" if training else "validation"
    if side in SIDES and train and held_out:
        return Split(train, opposite=held_out) if side == "train" else Split(held_out, opposite=train)
    if wanted == "auto":
        if own := train if training else held_out:
            return Split(own)
        raise ConfigError(f"{place} has no {side} split. Choose from: all, {', '.join(stated)}.", "data.split")
    if wanted in SIDES and (train or len(stated) < 2):
        # Both words must mean sides of one division, or a run would validate on what it trains on.
        if held_out:
            log.warning(
                f"{place} has only the split {held_out!r}, so `data.split={wanted}` is one side of its hash split. "
                "`data.split=auto` reads it whole."
            )
        return Split(train if train and len(stated) > 1 else "all", hashed=True)
    if own := wanted if wanted in stated else _named(stated, _USUAL.get(wanted.lower(), "")):
        return Split(own)
    raise ConfigError(unknown("split", wanted, {"auto", "all", "train", "validation", *stated}), "data.split")


def _named(stated: Collection[str], split: str) -> str | None:
    """The data's own name for a usual split."""
    names = {name.lower(): name for name in stated}
    return next((names[word] for word in _WORDS.get(split, ()) if word in names), None)


def usual_split(name: str) -> str | None:
    """`train`, `validation` or `test`, if the name means one of them."""
    return _USUAL.get(name.lower())


def is_split_name(name: object) -> bool:
    return isinstance(name, str) and name.lower() in _USUAL


def splits_by_name(folder: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """A folder's files by the split that their names state, or else the names of the folders that they lie in."""
    splits, own = dict[str, list[str]](), _own_splits(paths)
    for path in paths:
        inner, name = os.path.split(path.removeprefix(folder))
        named = {own[path]} if path in own else split_words(name) or split_words(inner)
        if len(named) > 1:
            raise DataError(f"the name of {path} states several splits. Name the files to read with a glob.")
        splits.setdefault(next(iter(named), ""), []).append(path)
    if "" in splits and len(splits) > 1:
        raise DataError(f"{folder} has splits, but {splits[''][0]} belongs to none. Name the files with a glob.")
    for name, files in splits.items():
        if name and len(folders := sorted(set(map(os.path.dirname, files)))) > 1:
            raise DataError(f"both {folders[0]} and {folders[1]} hold a {name} split. Name one of the folders.")
    return splits


def splits_of_files(paths: Sequence[str]) -> list[str]:
    """For files that were named together: the split that each one's name states, or else its folder's; or "".

    A word that all have, as in `test_rig_train.x` and `test_rig_val.x`, tells nothing.
    """

    def telling(names: list[str]) -> list[set[str]]:
        words = list(map(split_words, names))
        common = set.intersection(*words)
        return [each - common for each in words]

    folders = telling([os.path.basename(os.path.dirname(path)) for path in paths])
    named = (name or folder for name, folder in zip(telling(list(map(os.path.basename, paths))), folders, strict=True))
    own = _own_splits(paths)
    return [own.get(path) or " and ".join(sorted(words)) for path, words in zip(paths, named, strict=True)]


def divided(paths: Sequence[str]) -> bool:
    """Whether their names hold any of the files out. Each must then be of one split."""
    names, own = splits_of_files(paths), _own_splits(paths)
    if set(names) <= {"", "train"}:
        return False
    for path, name in zip(paths, names, strict=True):
        if name not in _WORDS and path not in own:
            problem = f"states {f'the splits {name}' if name else 'no split, unlike other files'}"
            raise DataError(f"the name of {path} {problem}. Narrow `data.files`, or set `data.split=all`.")
    return True


def stem_of(path: str) -> str:
    """What stands before a shard's number, as in `train-00000-of-00002.parquet`; or "" without such a number."""
    return match["stem"] if (match := _SHARD.match(os.path.basename(path))) else ""


def _own_splits(paths: Sequence[str]) -> dict[str, str]:
    """Where shards are named for their split alone, so are `extra-0-of-1` and `test_corrupted-0-of-1` beside them."""
    stems = {path: stem for path in paths if (stem := stem_of(path))}
    usual = {usual_split(stem) for stem in stems.values()} - {None}
    return {
        path: stem for path, stem in stems.items() if usual and not usual_split(stem) and split_words(stem) <= usual
    }


def split_words(text: str) -> set[str]:
    return {_USUAL[word] for word in re.findall("[a-z]+", text.lower()) if word in _USUAL}

"""The rows of all of a dataset's tables, each with its file and its split."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import feedline
from feedline_plugins.sources.importing.files import ending, entries, head
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.media import Photos, Sounds, Videos
from feedline_plugins.sources.importing.rows import as_digits
from feedline_plugins.sources.importing.splits import by_lists, split_in, usual_name
from feedline_plugins.sources.tables.boxes import BOX_WORDS
from feedline_plugins.sources.tables.classes import LABEL_WORDS
from feedline_plugins.sources.tables.finder import Finder
from feedline_plugins.sources.tables.sheet import TABLE_SUFFIXES, Row, Sheet, is_blank, word_of

MEDIA_SUFFIXES = (*Photos.suffixes, *Sounds.suffixes, *Videos.suffixes)
_NO_LABELS = re.compile(r"submi|sample_?sub|^solution|readme|licen[sc]e", re.IGNORECASE)
_NAMES_A_FILE = re.compile(rf"({'|'.join(map(re.escape, MEDIA_SUFFIXES))})[ \t,;]+\S".encode(), re.IGNORECASE)
_SPLIT_WORDS = ("split", "set", "subset", "dataset", "partition", "usage", "phase", "stage")
_SPLIT_FLAGS = {"isvalid": "val", "isval": "val", "istest": "test", "istrain": "train", "istrainingimg": "train"}
_FOLD_WORDS = ("fold", "kfold")
_SPLIT_VALUES = {"publictest": "val", "privatetest": "test"}


class Entry(NamedTuple):
    row: Row
    column: str  # that names the file
    files: list[Path]  # all that fit
    split: str

    @property
    def path(self) -> Path:
        """For naming a record, which is bad unless exactly one file fits."""
        return self.files[0] if len(self.files) == 1 else self.row.path

    def require_sound(self) -> None:
        if self.row.fault:
            raise feedline.DataError(f"{self.row.place}: {self.row.fault}")
        if len(self.files) != 1:
            problem = f"it may be {' or '.join(map(str, self.files[:2]))}. Give its path, or {option('images')}."
            absent = "there is no such file. Add it, or remove the line."
            raise self.row.error(
                self.column, f"it names {self.row[self.column]!r}, but {problem if self.files else absent}"
            )


@dataclass(frozen=True)
class Listing:
    """One table that names files. `free` are its other columns, less that of the splits."""

    sheet: Sheet
    free: list[str]
    entries: list[Entry]


def tables_in(source: Path) -> list[Path]:
    """In a folder and in the folders directly inside it. A text file counts if its lines start with a file's name."""
    if source.is_file():
        return ending([source], TABLE_SUFFIXES)
    folders, files = entries(source, 200_000)
    if len(folders) == 1:  # such as Hugging Face's `data`, with the splits inside
        folders += [each for each in entries(folders[0], 20)[0] if split_in(each.name)]
    for inner in (entries(folder, None, TABLE_SUFFIXES)[1] for folder in folders):
        texts = ending(inner, [".txt"])  # there may be one for each image
        files += inner if len(texts) <= 20 else set(inner) - set(texts[20:])
    found = [path for path in ending(files, TABLE_SUFFIXES) if not _NO_LABELS.search(path.name)]
    return [path for path in found if path.suffix.lower() != ".txt" or _NAMES_A_FILE.search(head(path, 1024))]


def root_of(source: Path) -> Path:
    """Where the files are looked for. A table may have a folder of its own beside theirs."""
    if source.is_dir():
        return source
    own = re.match(r"meta|annot|label|csv|table|split", source.parent.name, re.IGNORECASE)
    return source.parent.parent if own else source.parent


@dataclass(frozen=True)
class Lister:
    finder: Finder
    file: str | None
    split_column: str | None
    fold: int | None

    def listings(self, source: Path, ledger: Ledger) -> list[Listing]:
        found, tables = [], tables_in(source)
        for path in tables:
            ledger.depend(path)
            sheet = Sheet.read(ledger.small(path), self.finder.names_file, ledger.notes)
            plain = [name for name in sheet.columns if word_of(name) not in (*BOX_WORDS, *LABEL_WORDS, *_FOLD_WORDS)]
            if sheet.rows and (column := self.file or self.finder.column(sheet, plain)) in sheet.columns:
                found.append(self._listing(sheet, str(column), source, ledger))
            elif path == source and self.file and self.file not in sheet.columns:
                raise feedline.ConfigError(feedline.unknown("column", self.file, sheet.columns), "file")
            else:
                ledger.leave([path], "table that names no file")
        if not found:
            raise feedline.DataError(
                f"no column of {', '.join(map(str, tables[:4])) or f'any table in {source}'} names images, sounds or "
                f"videos that are there. Give their folder by {option('images')}, or the column by {option('file')}."
            )
        return found

    def _listing(self, sheet: Sheet, column: str, source: Path, ledger: Ledger) -> Listing:
        folder = split_in(sheet.path.parent.name) if source not in (sheet.path, sheet.path.parent) else ""
        named = split_in(sheet.path.stem) or folder
        own, divider, listed = "" if sheet.path == source else named, self._divider(sheet, ledger), []
        # Where some paths fit whole, one that fits only by its end is of a missing file, and not of another machine.
        whole = [self.finder.is_whole(row[column]) for row in sheet.rows]
        strict = any(fits and re.search(r"[/\\]", row[column]) for fits, row in zip(whole, sheet.rows, strict=True))
        for row, fits in zip(sheet.rows, whole, strict=True):
            split = self._split(row, divider) if divider else own
            files = self.finder.find(row[column], sheet.path, named) if fits or not strict else []
            if len(files) > 1 and divider:
                files = self.finder.find(row[column], sheet.path, split)
            listed.append(Entry(row, column, files, split))
        if self.fold is not None and all(each.split != "val" for each in listed):
            raise feedline.ConfigError(f"{sheet.path} has no row of the fold {self.fold}.", "fold")
        if not (divider or own):
            listed = self._by_folders(listed)
        if not any(each.split for each in listed) and source.is_dir():
            groups = by_lists({each.path for each in listed}, ledger.files, ledger)
            splits = {path: name for name, paths in groups.items() for path in paths}
            listed = [each._replace(split=splits.get(each.path, "")) for each in listed]
        others = [name for name in sheet.columns if name not in (column, divider)]
        return Listing(sheet, others, listed)

    def _divider(self, sheet: Sheet, ledger: Ledger) -> str | None:
        """The column that tells each row's split."""
        folds = [name for name in sheet.columns if word_of(name) in _FOLD_WORDS]
        if self.split_column == "none":
            return None
        if self.split_column in sheet.columns:
            return self.split_column
        if self.split_column or (self.fold is not None and not folds):
            problem = feedline.unknown("column", self.split_column or "fold", sheet.columns)
            raise feedline.ConfigError(f"{sheet.path}: {problem}", "split_column")
        if self.fold is not None:
            return folds[0]
        for name in sheet.columns:
            # Only a column that is called so, or holds nothing but splits, is sure to mean them.
            cells = {str(row[name]).lower() for row in sheet.rows[: None if word_of(name) in _SPLIT_WORDS else 10_000]}
            splits = {usual_name(cell) or _SPLIT_VALUES.get(cell) for cell in cells - {""}}
            if word_of(name) in (*_SPLIT_FLAGS, "split", "partition") or (
                word_of(name) in _SPLIT_WORDS and any(splits)
            ):
                return name
            if len(splits) > 1 and all(splits):
                return name
        if folds:
            ledger.notes[f"rows whose {folds[0]!r} divides nothing; hold one out with {option('fold')}"] += len(
                sheet.rows
            )
        return None

    def _split(self, row: Row, column: str) -> str:
        cell = as_digits(str(row[column])).lower()
        if self.fold is not None:
            return "val" if cell.removeprefix("fold").strip("_ ") == str(self.fold) else "train"
        if (flagged := _SPLIT_FLAGS.get(word_of(column))) and cell in ("0", "1", "false", "true"):
            return flagged if cell in ("1", "true") else "test" if flagged == "train" else "train"
        if not (split := usual_name(cell) or _SPLIT_VALUES.get(cell, "")) and not is_blank(cell):
            problem = f"{row[column]!r} is no split. Write train, val or test. Or hold out one value with "
            problem += f"{option('split_column', column)} and {option('fold')}, or set the first to `none`."
            raise row.error(column, problem)
        return split

    def _by_folders(self, listed: list[Entry]) -> list[Entry]:
        """One table may list the files of several splits, each in its folder. A missing one follows the row above."""
        splits = [self.finder.split_of(each.files[0].parent) if each.files else None for each in listed]
        if len(set(splits) - {None, ""}) < 2:
            return listed
        last = next(filter(None, splits))
        return [
            each._replace(split=(last := last if split is None else split))
            for each, split in zip(listed, splits, strict=True)
        ]

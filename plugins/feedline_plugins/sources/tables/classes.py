"""The columns of a table that hold classes, and the ids of those."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import feedline
from feedline_plugins.sources.importing.class_names import class_name
from feedline_plugins.sources.importing.ledger import option
from feedline_plugins.sources.importing.rows import as_digits
from feedline_plugins.sources.tables.sheet import Row, Sheet, is_blank, number_in, word_of

_PLURALS = ("labels", "classes", "categories", "tags", "targets", "findinglabels")
LABEL_WORDS = (
    *("label", "class", "category", "target", "tag", "cls"),
    *(f"{start}{end}" for start in ("label", "class", "category") for end in ("id", "name", "index", "idx")),
    *_PLURALS,
)
_NO_LABELS = re.compile(
    r"(unnamed\d+|(image|img|file)?(id|index|idx|name|path|url|width|height|size)|caption|text|description|prompt"
    r"|sentence|transcript(ion)?|duration|remarks?|notes?|comments?)"
)
_FLAGS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_NO_CLASS = ("", "-1", "nan", "NaN", "#N/A")
_MOST_UNUSED = 1000  # ids below the highest, for which whole numbers still count as ids and not as names


@dataclass(frozen=True)
class ClassColumns:
    """One column of classes, or several of 0 and 1 that are named for theirs."""

    names: tuple[str, ...]
    separator: str = ""
    vector: bool = False  # a cell lists a 0 or a 1 for each class
    numbers: str = ""  # a column of ids that says the same, and so gives the order of the classes

    @staticmethod
    def of(
        sheet: Sheet, free: Sequence[str], stated: Sequence[str] | None, separator: str | None, folders: Sequence[str]
    ) -> ClassColumns:
        """`free` are the columns that have no other use. `folders` has the folder of each row's file."""
        found = _guessed(sheet, free, folders) if stated is None else ClassColumns(tuple(stated))
        if len(found.names) != 1:
            return found
        lists = [each for row in sheet.rows[:1000] if (each := row.listed(found.names[0]))]
        flags = len({len(each) for each in lists}) == 1 and all(_name(str(n)) in "01" for each in lists for n in each)
        vector = flags and any(len(set(map(str, each))) < len(each) for each in lists)
        separator = _separator(sheet, found.names[0]) if separator is None else separator
        return ClassColumns(found.names, {"none": "", "space": " "}.get(separator, separator), vector, found.numbers)

    def read(self, row: Row) -> list[str]:
        if len(self.names) > 1:
            flags = {name: _FLAGS.get(as_digits(str(row[name])).lower()) for name in self.names}
            for name in (name for name, flag in flags.items() if flag is None):
                raise row.error(name, f"{row[name]!r} is neither 0 nor 1. Write one of them.")
            return [class_name(name) for name, flag in flags.items() if flag]
        (column,) = self.names
        if (listed := row.listed(column)) is None:
            listed = row[column].split(self.separator) if self.separator else [row[column]]
        if not all(isinstance(each, str | bool) for each in listed):
            raise row.error(column, "it holds neither a class nor a list of classes.")
        if self.vector:
            return [str(id) for id, flag in enumerate(listed) if _name(str(flag)) == "1"]
        return [name for each in listed if (name := _name(str(each))) not in _NO_CLASS]

    def ordered(self, rows: Sequence[Row], found: set[str]) -> list[str]:
        """By the columns, by the ids beside them, as numbers, or else as text."""
        if len(self.names) > 1:
            return list(map(class_name, self.names))
        spellings: dict[str, str] = {}
        for name in sorted(found):
            plain = unicodedata.normalize("NFKC", name).casefold()
            if (other := spellings.setdefault(plain.rstrip(".,;") or plain, name)) != name:
                problem = f"has both {other!r} and {name!r}. Spell them alike, or list both with {option('names')}."
                raise feedline.DataError(f"{rows[0].path}: the column {self.names[0]!r} {problem}")
        ids = {_name(str(row[self.names[0]])): number_in(row[self.numbers]) for row in rows if self.numbers}
        return sorted(found, key=lambda name: (ids.get(name) or (int(name) if name.isdecimal() else 0), name))


def are_ids(names: Sequence[str]) -> bool:
    whole = all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in names)
    return whole and max(map(int, names), default=0) < 100 * len(names) + _MOST_UNUSED


def _name(cell: str) -> str:
    """pandas writes the ids of a column with gaps as 3.0."""
    return class_name(re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell.strip()))


def _guessed(sheet: Sheet, free: Sequence[str], folders: Sequence[str]) -> ClassColumns:
    if are_flags(sheet, free):
        return ClassColumns(tuple(free))
    values = {name: {str(row[name]) for row in sheet.rows if not is_blank(row[name])} for name in free}
    numbers = {name: list(map(number_in, own)) for name, own in values.items()}
    texts = [name for name in free if None in numbers[name]]
    whole = [name for name in free if name in texts or (values[name] and all(n % 1 == 0 for n in numbers[name]))]  # type: ignore[operator]
    named = [name for name in free if word_of(name) in LABEL_WORDS]
    if named or not sheet.has_header:
        found = [name for name in whole if name in named] if named else texts or whole
    else:
        found = [name for name in whole if not _NO_LABELS.fullmatch(word_of(name))]
        flags = [name for name in free if _holds_flags(sheet, name) and not _NO_LABELS.fullmatch(word_of(name))]
        if len(flags) > 1 and set(found) <= set(flags):
            return ClassColumns(tuple(flags))
    if not found or (len(found) == 1 and (named or _is_plausible(sheet, found[0], folders))):
        return ClassColumns(tuple(found))
    groups = {tuple(str(row[name]) for name in found) for row in sheet.rows}
    if len(found) == 2 and sum(name in texts for name in found) == 1:
        ids, names = sorted(found, key=texts.__contains__)
        if len(groups) == len(values[ids]) == len(values[names]):
            return ClassColumns((names,), numbers=ids)
    raise feedline.DataError(
        f"{sheet.path}: the class could be in the column {' or '.join(map(repr, found[:12]))}. Choose with "
        f"{option('label')}. It also takes several columns of 0 and 1, or `[]` for no class. If the "
        "folders are the classes and the table has no labels, set `data.source=folders`."
    )


def are_flags(sheet: Sheet, columns: Sequence[str]) -> bool:
    """Whether all are of 0 and 1. They are then named for classes, even `text`, `left` or `label`."""
    return len(columns) > 1 and all(_holds_flags(sheet, name) for name in columns)


def _is_plausible(sheet: Sheet, column: str, folders: Sequence[str]) -> bool:
    """Of the only column that could hold classes. It must not contradict folders that may be the classes."""
    cells = [str(row[column]) for row in sheet.rows]
    if re.search(r"pred|id$|path$", word_of(column)) or any(re.search(r"\d \d", cell) for cell in cells[:100]):
        return False
    pairs = {pair for pair in zip(folders, cells, strict=True) if pair[0]}
    names = {folder for folder, _ in pairs}
    agree = all(folder == cell for folder, cell in pairs) or all(cell.isdecimal() for _, cell in pairs)
    return len(names) < 2 or (agree and len(pairs) == len(names) == len({cell for _, cell in pairs}))


def _holds_flags(sheet: Sheet, column: str) -> bool:
    """Mostly, since a cell that holds something else is one bad record."""
    cells = [as_digits(str(row[column])).lower() for row in sheet.rows if not is_blank(row[column])]
    return 2 * sum(cell in _FLAGS for cell in cells) > len(cells)


def _separator(sheet: Sheet, column: str) -> str:
    """What stands between the classes of one cell. A space or a comma may as well be part of a name."""
    values = {_name(row[column]) for row in sheet.rows if row.listed(column) is None} - {""}
    for separator in "|;, ":
        sets = {frozenset(filter(None, map(str.strip, value.split(separator)))) for value in values}
        if not (longer := [each for each in sets if len(each) > 1]):
            continue
        uses = Counter(part for each in sets for part in each)
        recurring = [each for each in longer if all(uses[part] > 1 for part in each)]
        nested = any(each - {part} in sets for each in recurring for part in each)
        plural, digits = word_of(column) in _PLURALS, all(part.isdecimal() for part in uses)
        if (
            separator in "|;"
            or digits
            or (plural and (nested or (separator == "," and (recurring or all(", " not in value for value in values)))))
        ):
            return separator
        if (
            nested
            or (plural and recurring)
            or (plural and any(each - {part} in sets for each in longer for part in each))
        ):
            value = "space" if separator == " " else repr(separator)
            example = next(value for value in sorted(values) if separator in value)
            raise feedline.DataError(
                f"{sheet.path}, column {column!r}: {example!r} could be one class or several. For one, pass "
                f"{option('separator', 'none')}. For several, set that to `{value}`."
            )
    return ""

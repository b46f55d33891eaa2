"""The importer."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.boxes.detection import Annotated, Columns, Object, _DetectionImporter
from feedline_plugins.sources.importing.class_folders import may_be_class, mixed
from feedline_plugins.sources.importing.class_names import read_names
from feedline_plugins.sources.importing.files import ending, glimpse, normal
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.media import Medium, Photos, Sounds, Videos, load_medium
from feedline_plugins.sources.importing.splits import SPLITS, chosen_split
from feedline_plugins.sources.tables.boxes import BoxColumns, Order
from feedline_plugins.sources.tables.classes import LABEL_WORDS, ClassColumns, are_flags, are_ids
from feedline_plugins.sources.tables.entries import MEDIA_SUFFIXES, Entry, Lister, Listing, root_of, tables_in
from feedline_plugins.sources.tables.finder import Finder
from feedline_plugins.sources.tables.labels import Labels, by_file, from_folders, further_values
from feedline_plugins.sources.tables.sheet import Sheet, number_in, word_of

Column = str | int
"""By its name, or in a table without a header by its number from 1."""
_ONE_CLASS = "object"


@dataclass(frozen=True)
class Table(_DetectionImporter):
    """Images, sounds or videos whose labels are in CSV, TSV or JSON Lines. SOURCE is the table or the dataset's folder.

    A row gives its file one class, several, or a box. Further columns are stored under their names, as floats or text.

    Tables are looked for in the dataset's folder and in the folders directly inside it. A `.txt` file is one if its
    lines start with a file's name. A sample submission is never read. The separator is a comma, a semicolon or a tab. A
    byte order mark, empty rows, and a title above the header do no harm. A first row that names a file is no header,
    and the columns are then called `1`, `2` and so on.

    Columns that no option names are looked for, and where two could be meant, the table is refused:

    - The label is a column called `label`, `class`, `category`, `target`, `tags` or the like. Failing that, it is a
      column of 0 and 1 for each class, or the only column of text or whole numbers, unless class folders say otherwise.
    - Boxes are columns such as `xmin ymin xmax ymax`, `x y w h` or `x_center y_center w h`, or one called `bbox` (x, y,
      width, height) or `boxes` (two corners). Each box has its own row, or a cell lists them. Beside boxes, only
      columns with a number for each box are kept.
    - Splits are a column that holds `train`, `val` and `test`, or one such as `is_valid`. The table's name or folder
      may state them too, or else the files' folders, or lists such as `val.txt`. A test split without labels is left
      out. Where only the validation split has a table, as in Tiny ImageNet, training gets its classes from folders.

    Ids start at 1 and follow the sorted names, a column of ids, or the order of the columns of 0 and 1. Names that
    differ only in letter case, or in a final period, comma or semicolon, are refused. Whole numbers stay the ids,
    except that those of boxes rise by 1 if one is 0.

    A cell may list several classes as JSON does, or divide them by `|` or `;`. A space or a comma could be part of a
    name. It divides them only in a column with a plural name, such as `tags`, where the same words recur in other
    combinations. `separator` settles any doubt.

    A row whose file is missing or could be either of two, or whose class or box cannot be read, is a bad record. Its
    message has the table, the line and the column. Files that no table lists are counted.
    """

    precedence = -3

    file: Column | None = None
    """The column that names the files. Unset: the one whose cells do so, with or without the files' suffix."""
    label: Column | tuple[Column, ...] | None = None
    """The column of classes; several of 0 and 1, named for their classes; or `[]` for none. Unset: it is looked for."""
    separator: str | None = None
    """What stands between several classes in one cell: a text, `space` or `none`. Unset: as the cells show."""
    several: bool = False
    """A file may have several classes, as where it has a row for each. This is implied if any row has several."""
    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: the names found, sorted."""
    boxes: Column | tuple[Column, ...] | None = None
    """The four columns of a box, one that holds its numbers, or `[]` for none. Unset: by their names."""
    order: Order | None = None
    """The order of a box's numbers. `cxcywh` starts with its centre. Unset: as the columns' names say."""
    units: Literal["pixels", "normalized"] | None = None
    """Unset: shares of the image's sides if no box reaches beyond 2, and else pixels."""
    split_column: str | None = None
    """The column that holds `train`, `val` and `test`, or with `fold` the folds; or `none`. Unset: it is looked for."""
    fold: int | None = None
    """Hold out the rows of this fold for validation."""
    sample_rate: PositiveInt | None = None
    """Resample sounds to this many samples a second. Unset: to the rate that most files have."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return bool(tables_in(source)) and (source.is_file() or bool(ending(glimpse(source), MEDIA_SUFFIXES)))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, root = Ledger(root_of(source), self.earlier_rules, self.record_bytes), self.images or root_of(source)
        labels = self._labels(source, ledger)
        splits = labels.by_split()
        split = chosen_split(self.split, splits, source)
        ledger.leave(path for name, own in splits.items() if name != split for entry in own for path in entry.files)
        ledger.leave(entry.row.path for entry in labels.entries)
        ledger.leave(ending(ledger.under(root), MEDIA_SUFFIXES), "not in a table with labels")
        groups = by_file(splits[split], ledger)
        if labels.boxes:
            return self._boxes_conversion(groups, labels, root, ledger)
        return self._classes_conversion(groups, labels, root, ledger)

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_medium(key, path, labels)

    def _splits(self, source: Path) -> Collection[str]:
        splits = self._labels(source, Ledger(root_of(source), record_bytes=self.record_bytes)).by_split()
        return [name for name in SPLITS if name in splits]

    def _labels(self, source: Path, ledger: Ledger) -> Labels:
        root = self.images or root_of(source)
        files = ending(ledger.under(root) if self.images else ledger.files, MEDIA_SUFFIXES)
        finder = Finder(files, root)
        listings = Lister(finder, None if self.file is None else str(self.file), self.split_column, self.fold).listings(
            source, ledger
        )
        # The table with most columns stands for all. That of a test split often lacks the labels.
        main = max(listings, key=lambda each: (len(each.free), len(each.entries)))
        label, stated = (_listed(each, main.sheet, key) for each, key in ((self.label, "label"), (self.boxes, "boxes")))
        if stated is None and not main.sheet.has_header and _starts_with_numbers(main):
            problem = f"has no header, and may hold boxes. Give their columns with {option('boxes', '[2,3,4,5]')}"
            raise feedline.DataError(f"{main.sheet.path} {problem} and {option('order', 'xyxy')}, or `[]` for none.")
        boxes = (
            None if not stated and are_flags(main.sheet, main.free) else BoxColumns.among(main.free, stated, self.order)
        )
        free = [name for name in main.free if not boxes or (word_of(name) in LABEL_WORDS and name not in boxes.names)]
        free = [name for name in free if word_of(name) not in ("fold", "kfold")]
        if boxes and not free:  # only text can then be a class
            others = (name for name in main.free if name not in boxes.names)
            free = [
                name
                for name in others
                if isinstance(cell := main.sheet.rows[0][name], str) and cell and number_in(cell) is None
            ]
        every = [entry for each in listings if set(free) <= set(each.free) for entry in each.entries]
        whole = replace(main.sheet, rows=[entry.row for entry in every])
        folders = [entry.path.parent.name if len(entry.files) == 1 and not boxes else "" for entry in every]
        folders = [name if may_be_class(name) else "" for name in folders]
        classes = ClassColumns.of(whole, free, label, "none" if boxes else self.separator, folders)
        needed = {*classes.names, *(boxes.names if boxes else ())}
        for other in (each for each in listings if not needed <= set(each.free)):
            if any(entry.split != "test" for entry in other.entries) and any(entry.split for entry in other.entries):
                problem = f"lacks the column {min(needed - set(other.free))!r}, which {main.sheet.path} has."
                raise feedline.DataError(f"{other.sheet.path} {problem} Give both the same columns.")
            ledger.leave([other.sheet.path], "table without labels")
        labels = Labels([each for each in listings if needed <= set(each.free)], classes, boxes)
        if "train" not in (splits := {entry.split for entry in labels.entries}) and "" not in splits:
            rows = from_folders(
                [path for path in files if finder.split_of(path.parent) == "train"], root, labels, "train"
            )
            labels.listings.append(Listing(main.sheet, [], rows))
        return labels

    def _class_names(self, labels: Labels, ledger: Ledger) -> tuple[list[str], dict[str, str]]:
        """Of all splits, so that these agree on the ids; and the name of each number that stands for one."""
        found = {name for own in labels.class_lists() for name in own}
        if not self.names:
            rows = [entry.row for entry in labels.entries]
            return labels.classes.ordered(rows, found) if labels.classes.names else [], {}
        names = read_names(ledger.use(self.names))
        if not (numbers := {int(name) for name in found - set(names) if name.isdecimal()}):
            return names, {}
        if (0 in numbers) == (len(names) in numbers):
            problem = f"has {len(names)} names, and the table has the ids {min(numbers)} to {max(numbers)}."
            raise feedline.DataError(f"{self.names} {problem} That tells no first id, so put the names into the table.")
        return names, {str(id): name for id, name in enumerate(names, int(0 not in numbers))}

    def _classes_conversion(
        self, groups: list[list[Entry]], labels: Labels, root: Path, ledger: Ledger
    ) -> feedline.Conversion:
        (names, numbers), medium, further = (
            self._class_names(labels, ledger),
            self._medium(labels, ledger),
            labels.further(),
        )
        several = self.several or any(len(set(own)) > 1 for own in labels.class_lists())
        several |= len(labels.classes.names) > 1 and not all(labels.class_lists())
        numbered = bool(names) and are_ids(names)
        ids = {name: int(name) if numbered else id for id, name in enumerate(names, 1)}
        by_id = {} if numbered else {id: name for name, id in ids.items()}
        ids |= {number: ids[name] for number, name in numbers.items()}
        label_map = medium.state(by_id, max(ids.values()) + 1 if numbered else 0, several)
        groups = groups if names else [[entry] for group in groups for entry in group]  # as for several captions

        def record(number: int) -> dict[str, Any]:
            first, *others = group = groups[number]
            for entry in group:
                entry.require_sound()
            own = [(entry, name) for entry in group if names for name in labels.classes.read(entry.row)]
            found = {_id_of(name, entry, labels, ids): name for entry, name in own}
            if names and not several and len(found) != 1:
                problem = f"another class than line {first.row.line}. If it has both, pass {option('several', 'true')}."
                problem = f"it gives {first.path.name} {problem}" if found else "it holds no class. Give it one."
                raise group[-1].row.error(labels.classes.names[0], problem)
            ledger.notes.update(["rows joined with an earlier row of their file"] * len(others))
            values = further_values(first.row, further) | medium.record(first.path, _name(first.path, root))
            if names:
                values |= {
                    medium.id_key: sorted(found),
                    medium.text_key: ", ".join(by_id.get(id, str(id)) for id in found),
                }
            return values

        return ledger.conversion(mixed(len(groups)), record, lambda number: groups[number][0].path, label_map)

    def _medium(self, labels: Labels, ledger: Ledger) -> Medium:
        files = [path for entry in labels.entries for path in entry.files[:1]]
        kinds = [kind for kind in (Photos, Sounds, Videos) if ending(files, kind.suffixes)]
        if len(kinds) > 1:
            samples = " and ".join(str(ending(files, kind.suffixes)[0]) for kind in kinds)
            raise feedline.DataError(
                f"{labels.listings[0].sheet.path} names both {samples}. List only one sort of file."
            )
        return Sounds.of(ledger, files, self.sample_rate) if kinds == [Sounds] else (kinds or [Photos])[0](ledger)

    def _boxes_conversion(
        self, groups: list[list[Entry]], labels: Labels, root: Path, ledger: Ledger
    ) -> feedline.Conversion:
        (names, numbers), columns, highest = self._class_names(labels, ledger), labels.boxes, 0.0
        names = names or [_ONE_CLASS]
        assert columns
        for entry in labels.entries:
            with suppress(feedline.DataError):  # it is named with its record
                highest = max([highest, *(side for box in columns.read(entry.row) for side in box)])
            if highest > 2:
                break
        relative = self.units == "normalized" or (self.units is None and highest <= 2)
        shift = int("0" in names)  # ids in records start at 1
        ids = {name: int(name) + shift if are_ids(names) else id for id, name in enumerate(names, 1)}
        by_id, further = {id: name for name, id in ids.items()}, labels.further()
        ids |= {number: ids[name] for number, name in numbers.items()}
        if are_ids(names):
            ledger.state("categories", None, {int(name): name for name in names})
        sides = {word_of(name).removeprefix("image").removeprefix("img"): name for name in further}

        further = {
            name: numbers for name, numbers in further.items() if name not in map(sides.get, ("height", "width"))
        }

        def annotated(group: list[Entry]) -> Annotated:
            first, name = group[0], _name(group[0].path, root)
            height, width = (number_in(first.row[sides.get(side, "")]) or 0 for side in ("height", "width"))
            objects = functools.partial(_objects, group, labels, ids, further)
            return Annotated(first.path, name, name, objects, (height, width), relative, first.require_sound)

        return self._conversion(list(map(annotated, groups)), by_id, label_map_text(by_id), ledger, oriented=False)


def _objects(
    group: list[Entry], labels: Labels, ids: Mapping[str, int], further: dict[str, bool], size: object
) -> tuple[list[Object], Columns]:
    """Further columns of numbers get a value for each object, if all have one."""
    objects, columns = [], dict[str, list[Any]]()
    for entry in group:
        entry.require_sound()
        boxes = labels.boxes.read(entry.row) if labels.boxes else []
        names = labels.classes.read(entry.row) if labels.classes.names and boxes else [_ONE_CLASS] * len(boxes)
        if len(names) != len(boxes):
            raise entry.row.error(labels.classes.names[0], f"it has {len(names)} classes for {len(boxes)} boxes.")
        found = zip(boxes, names, strict=True)
        objects += [Object(entry.row.place, box, _id_of(name, entry, labels, ids)) for box, name in found]
        for name, values in further_values(entry.row, further).items():
            if further[name] and len(values) == len(boxes):
                crowd = word_of(name) == "iscrowd"
                key = "image/object/is_crowd" if crowd else "image/object/area" if word_of(name) == "area" else name
                columns.setdefault(key, []).extend(map(int, values) if crowd else values)
    return objects, {key: values for key, values in columns.items() if len(values) == len(objects)}


def _id_of(name: str, entry: Entry, labels: Labels, ids: Mapping[str, int]) -> int:
    if name not in ids:
        raise entry.row.error((*labels.classes.names, "")[0], feedline.unknown("class", name, ids))
    return ids[name]


def _starts_with_numbers(listing: Listing) -> bool:
    cells = [listing.sheet.rows[0][name] for name in listing.free[:4]]
    return len(cells) == 4 and None not in map(number_in, cells) and not are_flags(listing.sheet, listing.free)


def _listed(stated: Column | Sequence[Column] | None, sheet: Sheet, key: str) -> list[str] | None:
    """A flag gives several columns as one text, with commas."""
    if stated is None:
        return None
    if isinstance(stated, Column):
        stated = [stated] if str(stated) in sheet.columns else list(filter(None, str(stated).strip("[]").split(",")))
    for name in set(map(str, stated)) - set(sheet.columns):
        raise feedline.ConfigError(f"{sheet.path}: {feedline.unknown('column', name, sheet.columns)}", key)
    return list(map(str, stated))


def _name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else normal(path)).as_posix()

"""Pascal VOC annotation files."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.boxes.detection import Annotated, ByStem, Columns, Object, _DetectionImporter
from feedline_plugins.sources.importing.class_names import class_name, read_names
from feedline_plugins.sources.importing.files import (
    IMAGE_SUFFIXES,
    common_folder,
    ending,
    entries,
    files_under,
    glimpse,
    head,
    normal,
    read_lines,
    tails,
)
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.splits import by_split, chosen_split, usual_name, voc_lists

_FLAGS = {"": 0, "0": 0, "false": 0, "unspecified": 0, "1": 1, "true": 1}
_ROOT = re.compile(rb"<(\w+:)?annotation[\s>]", re.IGNORECASE)
_PER_CLASS = re.compile(r"(.+?)\s+(-1|0|1)")


@dataclass(frozen=True)
class Voc(_DetectionImporter):
    """Pascal VOC XML to Object Detection API records. SOURCE is the folder of the XML files, or a folder above it.

    An XML file belongs to the image of the same name, or else to the one in its `<filename>`. Images without an XML
    file are left out, and so are the `<part>`s of objects. CVAT's attribute `rotation` and roLabelImg's `<robndbox>`
    give an oriented box. Splits come from `ImageSets/Main`, or from folders. Of a list for one class, `subset` takes
    every image, those marked -1 too.
    """

    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: the names found, sorted."""
    subset: Path | None = None
    """A file that lists the annotations to convert, one on each line, such as `ImageSets/Main/train.txt`."""
    one_based: bool = False
    """Boxes count whole pixels from 1, as in the VOC challenge itself: take 1 from xmin and ymin."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return any(_ROOT.search(head(path).replace(b"\0", b"")) for path in ending(glimpse(source), [".xml"])[:50])

    def for_format(self, format: feedline.Format) -> Self | None:
        """The same folder holds VOC's class maps, which are not in its XML files."""
        return None if format.reads("class_map") and not format.reads("boxes") else self

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        files = [source] if source.is_file() else ending(ledger.files, [".xml"])
        if not files:
            raise feedline.DataError(f"{source} holds no XML files.")
        ledger.depend(*files)
        roots = {path: _parse(path) for path in files}
        chosen = self._chosen(source, files, ledger)
        # Names come from all files, so that splits agree on the ids.
        found = {class_name(each.findtext("name", "")) for root in roots.values() for each in _objects(root)} - {""}
        names = dict(enumerate(read_names(ledger.use(self.names)) if self.names else sorted(found), 1))
        ids = {name: id for id, name in names.items()}
        images = self._images_of(files, lambda path, images: _image(path, roots[path], images), source, ledger)
        pairs = {path: _image(path, roots[path], images[path.parent]) for path in files}
        for path in chosen:
            if isinstance(roots[path], str) and not pairs[path]:
                ledger.leave([path], "no VOC annotation")
        ledger.leave((path for path in chosen if not pairs[path]), "label file without an image")
        if not (chosen := [path for path in chosen if pairs[path]]):
            raise self._no_images(source)
        for path, matches in pairs.items():
            ledger.leave_with(matches, path)
        for folder in {matches[0].parent for matches in pairs.values() if matches and source.is_dir()}:
            ledger.leave(ending(ledger.within(folder), IMAGE_SUFFIXES), "image without an XML file")
        top, image_top = common_folder(chosen), common_folder(pairs[path][0] for path in chosen)

        def annotated(path: Path) -> Annotated:
            image, root, size = pairs[ledger.use(path)][0], roots[path], None
            with suppress(feedline.DataError):  # `_labels` names the fault
                size = None if isinstance(root, str) else _size(root, path)
            labels = functools.partial(self._labels, path, root, pairs[path], ids, ledger)
            name, id = image.relative_to(image_top), normal(path).relative_to(top).with_suffix("")
            return Annotated(image, name.as_posix(), id.as_posix(), labels, size)

        turns = (_attribute(each, "rotation") for path in chosen for each in _objects(roots[path]))
        oriented = any(turn.strip("-0.") for turn in turns)
        oriented |= any(map(_is_turned, (each for root in roots.values() for each in _objects(root))))
        return self._conversion(list(map(annotated, chosen)), names, label_map_text(names), ledger, oriented)

    def _splits(self, source: Path) -> Collection[str]:
        return () if self.subset else _lists(source) or by_split(files_under(source, [".xml"]), source)

    def _chosen(self, source: Path, files: list[Path], ledger: Ledger) -> list[Path]:
        lists, groups = _lists(source), by_split(files, source)
        if self.subset or (self.split and lists):
            listing = self.subset or lists[chosen_split(self.split, lists, source)]
            chosen = _listed(ledger.use(listing), files, ledger)
            ledger.depend(*lists.values())
            ledger.leave(lists.values())
            others = {_entry(line)[0] for each in lists.values() if each != listing for line in read_lines(each)}
            rest = set(files) - set(chosen)
            ledger.leave(path for path in rest if path.stem in others)
            ledger.leave(rest, f"not listed in {listing.name}")
            return chosen
        split = chosen_split(self.split, groups, source)
        ledger.leave(path for name, own in groups.items() if name not in (split, "") for path in own)
        ledger.leave(groups.get("", ()) if split else (), "in no split")
        return groups[split]

    def _labels(
        self, path: Path, root: Element | str, images: list[Path], ids: dict[str, int], ledger: Ledger, size: object
    ) -> tuple[list[Object], Columns]:
        if isinstance(root, str):
            raise feedline.DataError(root)
        if len(images) > 1:
            found = " and ".join(map(str, images))
            raise feedline.DataError(f"{path} needs one image of its name or its <filename>, but there is {found}.")
        _size(root, path)
        objects = []
        columns: Columns = {"image/object/difficult": [], "image/object/truncated": []}
        for number, each in enumerate(_objects(root), 1):
            place = f"{path}, object {number}"
            if (name := class_name(_text(each, "name", place))) not in ids:
                raise feedline.DataError(f"{place}: {feedline.unknown('class', name, ids)}")
            objects.append(self._object(each, ids[name], place))
            ledger.annotations(len(each.findall("part")), "part of an object")
            for key, column in columns.items():
                column.append(_flag(each, key.rpartition("/")[2], place))
        return objects, columns

    def _object(self, element: Element, id: int, place: str) -> Object:
        def numbers(parent: str, *tags: str) -> list[float]:
            return [_number(_text(element, f"{parent}/{tag}", place), f"{parent}/{tag}", place) for tag in tags]

        if _is_turned(element):
            x, y, width, height, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
            box, turn = (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle)
        else:
            left, top, right, bottom = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
            box = left - self.one_based, top - self.one_based, right, bottom
            turn = _number(_attribute(element, "rotation") or "0", "rotation", place)
        if not math.isfinite(turn):
            raise feedline.DataError(f"{place}: its rotation is {turn}. Write it in degrees.")
        return Object.turned(place, box, id, turn)


def _is_turned(element: Element) -> bool:
    """roLabelImg gives a centre, a size and an angle in radians."""
    return element.find("robndbox") is not None and element.find("bndbox") is None


def _lists(source: Path) -> dict[str, Path]:
    """The lists of the splits in `ImageSets/Main`, which lies in SOURCE or in the one dataset below it."""
    roots = [source] if (source / "ImageSets").is_dir() else entries(source, 20)[0]
    return {name: path for name, path in voc_lists(source, roots, "Main").items() if _has_labels(path)}


def _has_labels(listing: Path) -> bool:
    """VOC lists its test images, but holds their annotations back."""
    lines, labels = read_lines(listing), listing.parents[2] / "Annotations"
    held_back = usual_name(listing.stem) == "test" and labels.is_dir()
    return any(not held_back or (labels / f"{_entry(line)[0]}.xml").exists() for line in lines)


def _entry(line: str) -> tuple[str, str]:
    """A line of a list as a name and, in VOC's list for one class, whether the image shows that class."""
    match = _PER_CLASS.fullmatch(line)
    return (match[1], match[2]) if match else (line, "")


def _listed(listing: Path, files: list[Path], ledger: Ledger) -> list[Path]:
    known: dict[str, list[Path]] = {}
    for path in files:
        for end in tails(path.with_suffix("").as_posix()):
            known.setdefault(end, []).append(path)
    chosen: dict[Path, None] = {}
    for line in read_lines(listing):
        name, flag = (line, "") if line in known else _entry(line)
        name = name.replace("\\", "/")
        found = known.get(name) or known.get(name.rpartition(".")[0], [])
        if len(found) != 1:
            raise feedline.DataError(f"{listing} lists {name!r}, but there are {len(found)} XML files of that name.")
        if flag == "-1":
            ledger.notes[f"images that {listing.name} lists as without its class, kept"] += 1
        chosen[found[0]] = None
    return list(chosen)


def _parse(path: Path) -> Element | str:
    """The annotation, or what is wrong with the file."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        return f"{path} is not well-formed XML in the encoding it declares: {error}."
    except (LookupError, ValueError) as error:
        return f"{path} starts with {head(path, 60).partition(b'>')[0]!r}: {error}. Save it as UTF-8."
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        return f"{path} is no VOC annotation: its root is <{root.tag}>, not <annotation>."
    if len(root.findall(".//object")) != len(root.findall("object")):
        return f"{path} has an <object> that is not directly inside <annotation>."
    return root


def _objects(root: Element | str) -> list[Element]:
    return [] if isinstance(root, str) else root.findall("object")


def _image(path: Path, root: Element | str, images: ByStem) -> list[Path]:
    """The file's own name comes first, since <filename> goes stale when files are renamed."""
    stated = PureWindowsPath("" if isinstance(root, str) else root.findtext("filename", "").strip())
    found = images.get(path.stem) or images.get(stated.stem) or images.get(stated.name, [])
    return [image for image in found if image.name == stated.name] or found


def _size(root: Element, path: Path) -> tuple[float, float]:
    """0 for a side that is not stated."""
    texts = {tag: root.findtext(tag, "").strip() for tag in ("size/height", "size/width")}
    height, width = (
        0 if text.lower() in ("", "none", "null") else _number(text, tag, path) for tag, text in texts.items()
    )
    return height, width


def _attribute(element: Element, name: str) -> str:
    """One of those that CVAT adds to an object."""
    found = (each for each in element.findall("attributes/attribute") if each.findtext("name", "").strip() == name)
    return next((each.findtext("value", "").strip() for each in found), "")


def _text(element: Element, tag: str, place: object) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise feedline.DataError(f"{place}: an <{element.tag}> has no <{tag}>.")


def _number(text: str, tag: str, place: object) -> float:
    try:
        return float(text)
    except ValueError:
        raise feedline.DataError(f"{place}: <{tag}> is {text!r}. Write a plain number, such as 12.5.") from None


def _flag(element: Element, tag: str, place: str) -> int:
    text = element.findtext(tag, "").strip()
    if text.lower() not in _FLAGS:
        raise feedline.DataError(f"{place}: <{tag}> is {text!r}. Write 0 or 1.")
    return _FLAGS[text.lower()]

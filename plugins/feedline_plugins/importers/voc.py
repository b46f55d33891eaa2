"""Pascal VOC annotation files."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.importers.class_names import class_name, read_names
from feedline_plugins.importers.detection import Annotated, Columns, Object, _DetectionImporter
from feedline_plugins.importers.files import (
    IMAGE_SUFFIXES,
    files_in,
    images_by_stem,
    images_near,
    one_folder_of,
    read_text,
)

_FLAGS = {"": 0, "0": 0, "false": 0, "unspecified": 0, "1": 1, "true": 1}


@dataclass(frozen=True)
class Voc(_DetectionImporter):
    """Pascal VOC XML to Object Detection API records. SOURCE is the folder of the XML files, or a folder above it."""

    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: the names found, sorted."""
    subset: Path | None = None
    """A file that lists the annotations to convert, one on each line, such as `ImageSets/Main/train.txt`."""
    one_based: bool = False
    """Boxes count whole pixels from 1, as in the VOC challenge itself: take 1 from xmin and ymin."""

    def __call__(self, source: Path) -> feedline.Conversion:
        files = [source] if source.is_file() else one_folder_of(files_in(source, [".xml"], "**/*"), source, "XML files")
        roots = {path: _parse(path) for path in files}
        # Names come from all files, so that subsets agree on the ids.
        found = {
            class_name(_text(each, "name", path)) for path, root in roots.items() for each in root.findall("object")
        }
        names = dict(enumerate(read_names(self.names) if self.names else sorted(found), 1))
        folder = self._image_folder(
            images_near(files[0].parent),
            lambda folder: any(
                _image(path, root, images) for images in [images_by_stem(folder)] for path, root in roots.items()
            ),
            source,
        )
        images, ids = images_by_stem(folder), {name: id for id, name in names.items()}
        annotated = [self._annotated(path, roots[path], images, ids) for path in self._chosen(files)]
        notes = Counter[str]()
        if left_out := len(set(files_in(folder, IMAGE_SUFFIXES)) - {each.path for each in annotated}):
            notes["images left out, for want of an annotation file or a place in --subset"] = left_out
        return self._conversion(annotated, len(annotated), names, label_map_text(names), notes)

    def _chosen(self, files: list[Path]) -> list[Path]:
        if self.subset is None:
            return files
        by_stem = {path.stem: path for path in files}
        stems = dict.fromkeys(filter(None, map(str.strip, read_text(self.subset).splitlines())))
        if missing := [stem for stem in stems if stem not in by_stem]:
            raise feedline.DataError(f"{self.subset} lists {missing[0]!r}, but there is no XML file of that name.")
        return [by_stem[stem] for stem in stems]

    def _annotated(
        self, path: Path, root: ElementTree.Element, images: dict[str, list[Path]], ids: dict[str, int]
    ) -> Annotated:
        matches = _image(path, root, images)
        if len(matches) != 1:
            found = " and ".join(map(str, matches)) or "none"
            raise feedline.DataError(f"{path} needs one image of its name or its <filename>, but there is {found}.")
        objects = []
        columns: Columns = {"image/object/difficult": [], "image/object/truncated": []}
        for number, each in enumerate(root.findall("object"), 1):
            place = f"{path}, object {number}"
            if (name := class_name(_text(each, "name", place))) not in ids:
                raise feedline.DataError(f"{place}: {feedline.unknown('class', name, ids)}")
            left, top, right, bottom = (_number(each, f"bndbox/{s}", place) for s in ("xmin", "ymin", "xmax", "ymax"))
            objects.append(Object(place, (left - self.one_based, top - self.one_based, right, bottom), ids[name]))
            for key, column in columns.items():
                column.append(_flag(each, key.rpartition("/")[2], place))
        height, width = (_number(root, f"size/{side}", path, "0") for side in ("height", "width"))
        (image,) = matches
        return Annotated(image, image.name, path.stem, objects, (height, width), columns=lambda size: columns)


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise feedline.DataError(f"{path} is not well-formed XML in the encoding it declares: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise feedline.DataError(f"{path} is no VOC annotation: its root is <{root.tag}>, not <annotation>.")
    if len(root.findall(".//object")) != len(root.findall("object")):
        raise feedline.DataError(f"{path} has an <object> that is not directly inside <annotation>.")
    return root


def _image(path: Path, root: ElementTree.Element, images: dict[str, list[Path]]) -> list[Path]:
    """The file's own name comes first, since <filename> goes stale when files are renamed."""
    stated = PureWindowsPath(root.findtext("filename", "").strip())
    found = images.get(path.stem) or images.get(stated.stem) or images.get(stated.name, [])
    return [image for image in found if image.name == stated.name] or found


def _text(element: ElementTree.Element, tag: str, place: object, default: str = "") -> str:
    if text := element.findtext(tag, "").strip() or default:
        return text
    raise feedline.DataError(f"{place}: an <{element.tag}> has no <{tag}>.")


def _number(element: ElementTree.Element, tag: str, place: object, default: str = "") -> float:
    text = _text(element, tag, place, default)
    try:
        return float(text)
    except ValueError:
        raise feedline.DataError(f"{place}: <{tag}> is {text!r}. Write a plain number, such as 12.5.") from None


def _flag(element: ElementTree.Element, tag: str, place: str) -> int:
    text = element.findtext(tag, "").strip()
    if text.lower() not in _FLAGS:
        raise feedline.DataError(f"{place}: <{tag}> is {text!r}. Write 0 or 1.")
    return _FLAGS[text.lower()]

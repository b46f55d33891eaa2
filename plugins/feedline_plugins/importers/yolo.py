"""YOLO label files."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.importers.class_names import read_names
from feedline_plugins.importers.detection import Annotated, Object, _DetectionImporter
from feedline_plugins.importers.files import files_in, images_by_stem, images_near, one_folder_of, read_text

_NAME_FILES = ("data.yaml", "dataset.yaml", "*.names", "classes.txt", "_darknet.labels")
_NO_LABELS = {"classes", "train", "val", "valid", "test", "readme", "license"}


@dataclass(frozen=True)
class Yolo(_DetectionImporter):
    """YOLO text labels to Object Detection API records. SOURCE is the folder of the labels, or a folder above it.

    A line is `class x y width height`, with the centre and size as shares of the image. Class 0 gets the id 1.
    An image without a label file is kept as background.
    """

    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: it is looked for nearby."""

    def __call__(self, source: Path) -> feedline.Conversion:
        texts = [path for path in files_in(source, [".txt"], "**/*") if _is_label(path)]
        labels = {path.stem: path for path in one_folder_of(texts, source, "label files (*.txt)")}
        here = next(iter(labels.values())).parent
        names = dict(enumerate(read_names(self.names or _names_near(here)), 1))
        folder = self._image_folder(images_near(here), lambda at: bool(labels.keys() & images_by_stem(at)), source)
        images = images_by_stem(folder)
        for stem, path in labels.items():
            if len(images.get(stem, ())) != 1:
                raise feedline.DataError(f"{path} needs exactly one image of its name in {folder}.")
        annotated = [
            Annotated(
                path, path.name, stem, _objects(labels[stem], len(names)) if stem in labels else [], relative=True
            )
            for stem, paths in images.items()
            for path in paths
        ]
        notes = Counter("images without a label file" for each in annotated if each.source_id not in labels)
        return self._conversion(annotated, len(annotated), names, label_map_text(names), notes)


def _is_label(path: Path) -> bool:
    """Lists of images and classes, and notes, are text files too."""
    return path.name.lower().partition(".")[0] not in _NO_LABELS or path.stem in images_by_stem(path.parent)


def _names_near(labels: Path) -> Path:
    for folder in (labels, *labels.absolute().parents[:2]):
        if found := [path for pattern in _NAME_FILES for path in sorted(folder.glob(pattern))]:
            return found[0]
    raise feedline.DataError(f"there is no {', '.join(_NAME_FILES)} near {labels}. Give the classes with --names.")


def _objects(path: Path, classes: int) -> list[Object]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        place, words = f"{path}, line {number}", line.partition("#")[0].split()
        if not words:
            continue
        try:
            id, x, y, width, height = map(float, words)
        except ValueError:
            problem = "is not the five numbers `class x y width height`, with spaces between them and decimal points"
            raise feedline.DataError(f"{place}: {line[:80]!r} {problem}.") from None
        if not (id.is_integer() and 0 <= id < classes):
            raise feedline.DataError(f"{place}: the class is {words[0]}, but the names give 0 to {classes - 1}.")
        objects.append(Object(place, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), int(id) + 1))
    return objects

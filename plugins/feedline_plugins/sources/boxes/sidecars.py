"""What the importers share whose images each have a label file that names its classes."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar, NamedTuple

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.boxes.detection import Annotated, ByStem, Columns, Object, _DetectionImporter
from feedline_plugins.sources.importing.class_names import read_names
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, common_folder, ending, files_under, glimpse, normal
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.splits import by_split, chosen_split


class Shape(NamedTuple):
    """An object whose class has only its name yet."""

    name: str
    object: Object
    further: Any  # what the importer makes its further columns of


class Sidecar(NamedTuple):
    shapes: Sequence[Shape] = ()
    image: str = ""  # the path that it states
    size: tuple[float, float] | None = None
    left_out: Sequence[str] = ()  # the reason for each annotation that gives no object
    fault: str = ""


@dataclass(frozen=True)
class _SidecarImporter(_DetectionImporter):
    precedence = -2  # below the layouts that such files are converted to, which often lie beside them
    suffix: ClassVar[str]

    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: the names found, sorted."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return any(map(cls._is_own, ending(glimpse(source), [cls.suffix])[:50]))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        if not (files := self._files(source)):
            raise feedline.DataError(f"{source} holds no label files of {self.name} (*{self.suffix}).")
        ledger.depend(*files)
        read, groups = {path: self._tried(path) for path in files}, by_split(files, source)
        split = chosen_split(self.split, groups, source)
        # Names come from all files, so that splits agree on the ids.
        found = sorted({shape.name for each in read.values() for shape in each.shapes})
        names = dict(enumerate(read_names(ledger.use(self.names)) if self.names else found, 1))
        ids = {name: id for id, name in names.items()}
        images = self._images_of(files, lambda path, images: _image(path, read[path], images), source, ledger)
        pairs = {path: _image(path, read[path], images[path.parent]) for path in files}
        for name in groups.keys() - {split}:
            others = [each for path in groups[name] for each in (path, *pairs[path])]
            ledger.leave(others) if name else ledger.leave(others, "in no split")
        ledger.leave(groups[split], "label file without an image")
        ledger.leave(ending(ledger.files, IMAGE_SUFFIXES), "image without a label file")
        if not (chosen := [path for path in groups[split] if pairs[path]]):
            raise self._no_images(source)
        owners: dict[Path, Path] = {}
        for path in chosen:
            if (other := owners.setdefault(pairs[path][0], path)) != path:
                raise feedline.DataError(f"both {other} and {path} label {pairs[path][0]}. Move one of their folders.")
        top = common_folder(pairs[path][0] for path in chosen)

        def annotated(path: Path) -> Annotated:
            name = normal(pairs[ledger.use(path)][0]).relative_to(top)
            labels = functools.partial(self._labels, path, read[path], pairs[path], ids, ledger)
            return Annotated(pairs[path][0], name.as_posix(), name.with_suffix("").as_posix(), labels, read[path].size)

        oriented = any(shape.object.corners is not None for each in read.values() for shape in each.shapes)
        return self._conversion(list(map(annotated, chosen)), names, label_map_text(names), ledger, oriented)

    def _splits(self, source: Path) -> Collection[str]:
        return by_split(self._files(source), source)

    def _files(self, source: Path) -> list[Path]:
        return [source] if source.is_file() else list(filter(self._may_be_own, files_under(source, [self.suffix])))

    def _tried(self, path: Path) -> Sidecar:
        try:
            return self._read(path)
        except (feedline.DataError, OSError) as error:  # it is named with its record
            return Sidecar(fault=str(error))

    def _labels(
        self,
        path: Path,
        sidecar: Sidecar,
        images: list[Path],
        ids: dict[str, int],
        ledger: Ledger,
        size: tuple[int, int],
    ) -> tuple[list[Object], Columns]:
        if sidecar.fault or len(images) > 1:
            raise feedline.DataError(sidecar.fault or f"{path} needs one image, but has {images[0]} and {images[1]}.")
        for reason in sidecar.left_out:
            ledger.annotations(1, reason)
        for shape in (shape for shape in sidecar.shapes if shape.name not in ids):
            raise feedline.DataError(f"{shape.object.place}: {feedline.unknown('class', shape.name, ids)}")
        objects = [shape.object._replace(class_id=ids[shape.name]) for shape in sidecar.shapes]
        return objects, self._columns(sidecar.shapes, size, ledger)

    @classmethod
    def _is_own(cls, path: Path) -> bool:
        """Whether the start of a file shows it to be of this layout."""
        raise NotImplementedError

    def _may_be_own(self, path: Path) -> bool:
        return True

    def _read(self, path: Path) -> Sidecar:
        raise NotImplementedError

    def _columns(self, shapes: Sequence[Shape], size: tuple[int, int], ledger: Ledger) -> Columns:
        raise NotImplementedError


def _image(path: Path, sidecar: Sidecar, images: ByStem) -> list[Path]:
    """The file's own name comes first, since a stated one goes stale when files are renamed."""
    stated = PureWindowsPath(sidecar.image)
    found = images.get(path.stem) or images.get(stated.stem, [])
    return [image for image in found if image.name == stated.name] or found

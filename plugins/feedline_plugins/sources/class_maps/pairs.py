"""Images, each with a mask of class ids."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

import feedline
from feedline_plugins.formats.deeplab import IGNORE, MAP_KEY, deeplab_features
from feedline_plugins.sources.class_maps.coding import Coding, MaskFile, load_map
from feedline_plugins.sources.class_maps.colors import USUAL_FILES, ClassTable, read_classes
from feedline_plugins.sources.importing.files import (
    IMAGE_SUFFIXES,
    ending,
    entries,
    files_under,
    named,
    read_lines,
)
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.pairing import Pairing, has_masks, place_of
from feedline_plugins.sources.importing.pictures import KEY, Picture, load_picture, opened
from feedline_plugins.sources.importing.splits import (
    _SplitImporter,
    by_lists,
    by_split,
    chosen_split,
    split_in,
    voc_lists,
)

_BY_HAND = re.compile("manual|expert|annotator", re.IGNORECASE)  # beside these, `mask` may be the field of view
_VOC_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


@dataclass(frozen=True, kw_only=True)
class _MapImporter(_SplitImporter):
    precedence = -1
    layout: ClassVar[str]

    exif: Literal["apply", "ignore"] = "apply"
    """Whether the masks were drawn on photos turned upright by their EXIF tag (`apply`) or as stored (`ignore`)."""

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        pairing = self._pairing(ending(ledger.files, IMAGE_SUFFIXES), source)
        if not (pairs := pairing.pairs):
            raise feedline.DataError(f"{source} holds no image with a mask of its name, as in {self.layout}.")
        groups = self._groups(pairing, source, ledger)
        chosen = groups[split := chosen_split(self.split, groups, source)]
        for name in sorted(groups.keys() - {split}, reverse=True):
            others = [path for image in groups[name] for path in (image, *pairs[image])]
            ledger.leave(others) if name else ledger.leave(others, "in no split")
        ledger.leave(pairing.images, "image without a mask")
        ledger.leave(pairing.masks, "mask without an image")
        ledger.leave(ending(ledger.files, IMAGE_SUFFIXES), "neither image nor class map")
        read = functools.cache(lambda path: MaskFile.read(ledger.small(path)))

        def readable() -> Iterator[MaskFile]:
            for own in pairs.values():
                ledger.depend(own[0])
                with suppress(feedline.DataError):  # a bad mask is reported when its record is made
                    yield read(own[0])

        coding = self._coding(readable(), source, ledger)
        if coding.count > IGNORE:
            raise feedline.DataError(f"{source} has {coding.count} classes, but a class map holds {IGNORE} at most.")
        names = "".join(f"{name}\n" for name in coding.classes.names)
        ledger.need("experiment=segmentation")
        ledger.need("format.names={out}/classes.txt" if names else f"format.num_classes={coding.count}")
        ledger.state("image", KEY)
        ledger.state("class_map", MAP_KEY, dict(enumerate(coding.classes.names)))

        def record(image: Path) -> dict[str, Any]:
            mask, *others = map(ledger.use, pairs[ledger.use(image)])
            if others:
                raise feedline.DataError(f"{image} needs one mask, but there are {mask} and {others[0]}.")
            size, stored = self._map(mask, read, coding, ledger)
            picture = Picture.read(image, ledger, self.exif, size)
            if picture.size != size:
                problem = f"is {size[1]} wide and {size[0]} high, but its image {picture.size[1]} and {picture.size[0]}"
                raise feedline.DataError(f"{mask} {problem}. {picture.remedy}")
            return deeplab_features(image.relative_to(source).as_posix(), size) | picture.features | stored

        return ledger.conversion(chosen, record, Path, files={"classes.txt": names} if names else {})

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_map(key, path) if key.startswith(MAP_KEY) else load_picture(key, path)

    def _splits(self, source: Path) -> Collection[str]:
        return self._groups(self._pairing(files_under(source, IMAGE_SUFFIXES), source), source, Ledger(source))

    def _groups(self, pairing: Pairing, source: Path, ledger: Ledger) -> dict[str, list[Path]]:
        if "" not in (groups := by_split(pairing.pairs, source)) or len(groups) > 1 or self.earlier_rules:
            return groups
        if "" not in (groups := by_split(pairing.pairs, source, split_in)) or len(groups) > 1:
            return groups
        return by_lists(pairing.pairs, ledger.files, ledger) or groups

    def _map(self, path: Path, read: Any, coding: Coding, ledger: Ledger) -> tuple[tuple[int, int], dict[str, Path]]:
        """A mask's size, and its part of the record."""
        ids = coding.ids(mask := read(path))
        ledger.notes.update([coding.note] if coding.note else [])
        return mask.size, mask.features(ids)

    def _pairing(self, files: list[Path], source: Path) -> Pairing:
        raise NotImplementedError

    def _coding(self, masks: Iterable[MaskFile], source: Path, ledger: Ledger) -> Coding:
        raise NotImplementedError


@dataclass(frozen=True)
class ClassMaps(_MapImporter):
    """Images and class maps to DeepLab records. SOURCE holds `images/` beside `masks/`, or is laid out as VOC is.

    A mask has its image's name, in another folder or with a word such as `_mask`.
    It holds grey levels, palette indices or colours.

    A mask's path is its image's, with a marker in the name of one folder or at an end of the file's name, as in
    `masks/a.png`, `masks/a.jpg.png`, `trainannot/a.png`, `train_labels/a_L.png` or `a_mask.tif`. The markers are
    `mask`, `label`, `annotation`, `annot`, `gt`, `ground truth`, `seg`, `segmentation`, `trimap`, `matte` and their
    plurals. The folders `images` and `masks`, or `JPEGImages` and `SegmentationClass`, come before any other pair. Any
    other marker might name a class of photos, so it counts only if the files have few colours and nearly every pixel
    equals its neighbour. Splits come from folders such as `val` and `TestDataset`, or else from lists such as `val.txt`
    and those in `ImageSets/Segmentation`.

    The classes' names come from one of these files. Without any, the masks of all splits tell how many classes there
    are, and a folder such as `VOC2012` has VOC's 21.

    - `classes.txt`: a name on each line.
    - `labelmap.txt`, from CVAT: `name:red,green,blue::` on each line.
    - `dataset_meta.json`, from Datumaro: `label_map` and `segmentation_colors`.
    - `class_dict.csv`: the columns `name,r,g,b`.
    - `_classes.csv`, from Roboflow: `Pixel Value, Class`.
    - `objectInfo150.txt`, from ADE20K: its levels 1 to 150 become the ids 0 to 149, and 0 is ignored.

    A mask's ids depend on what it holds:

    - Grey levels, in one channel or three, are the ids. If all masks hold only 0 and 255, those are 0 and 1, unless
      more than two classes are named.
    - A palette gives its indices. If the list has colours, or the files' palettes differ, it is read by colour.
    - Colours are those of the list, or else sorted. Full transparency is black, and VOC's border colour is ignored.
    - Two classes that were smoothed are refused without `threshold`, and such a JPEG is a bad record.

    A colour or id that no class has is a bad record, and so is a mask of another size than its image. Every mask is
    opened once beforehand. One that is not a PNG of ids is recoded at each read, so convert a large set of those.
    """

    layout = f"`images/a.jpg` and `masks/a.png`. Give the word that marks masks with {option('marker')}"

    names: Path | None = None
    """The classes in order from id 0, perhaps with their colours. Unset: the list is looked for in SOURCE."""
    threshold: Annotated[int, Field(ge=1, le=255)] | None = None
    """For two classes in masks that were smoothed or saved as JPEG: grey levels from this one up are class 1."""
    marker: str | None = None
    """The word by which a mask's path differs from its image's: in a folder's name, or at an end of the file's name.
    Unset: `masks`, `labels`, `annotations`, `gt`, `seg`, `trimaps` and the like."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return source.is_dir() and has_masks(source)

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_map(key, path, self.threshold) if key == MAP_KEY else super().load_file(key, path, labels)

    def _pairing(self, files: list[Path], source: Path) -> Pairing:
        pairing = Pairing.of(files, source, self.marker)
        others = {path.parent for path in files} - {path.parent for path in (*pairing.images, *pairing.masks)}
        if pairing.pairs and not (self.marker or self.earlier_rules):
            for folder in sorted(each for each in others if _BY_HAND.search(each.name)):
                raise feedline.DataError(
                    f"the masks may be those in {pairing.masks[0].parent} or those in {folder}. Name their folder "
                    f"with {option('marker', folder.name)}."
                )
        return pairing

    def _groups(self, pairing: Pairing, source: Path, ledger: Ledger) -> dict[str, list[Path]]:
        """VOC's lists, or else folders."""
        pairs, lists = pairing.pairs, voc_lists(source, _roots(source), "Segmentation")
        by_name = {"/".join([*(place_of(image, source) or ()), image.stem]): image for image in pairs}
        groups = {}
        for name in lists:
            top = lists[name].parents[2].relative_to(source)
            lines = [(top / line.replace("\\", "/")).as_posix() for line in read_lines(ledger.use(lists[name]))]
            if found := [by_name[line] for line in dict.fromkeys(lines) if line in by_name]:
                groups[name] = found
                if lacking := [line for line in lines if line not in by_name]:
                    ledger.notes[f"lines of {lists[name].name} without an image and a mask, such as {lacking[0]}"] = (
                        len(lacking)
                    )
        listed = {image for own in groups.values() for image in own}
        if not groups:
            return super()._groups(pairing, source, ledger)
        return groups | {"": [image for image in pairs if image not in listed]}

    def _coding(self, masks: Iterable[MaskFile], source: Path, ledger: Ledger) -> Coding:
        near = (
            path for root in _roots(source) for path in named(root, USUAL_FILES[: 4 if ledger.earlier_rules else None])
        )
        path = self.names or next(near, None)
        challenge = any(re.fullmatch(r"VOC20\d\d", root.absolute().name) for root in _roots(source))
        classes = read_classes(ledger.use(path)) if path else ClassTable(_VOC_NAMES if challenge else ())
        if self.threshold is None:
            return Coding.of(classes, masks, refuses_smoothed=not ledger.earlier_rules)
        if len(classes.names) not in (0, 2):
            raise feedline.DataError(f"a threshold gives two classes, but {len(classes.names)} are named.")
        return Coding(classes, 2)

    def _map(self, path: Path, read: Any, coding: Coding, ledger: Ledger) -> tuple[tuple[int, int], dict[str, Path]]:
        if self.threshold is None:
            return super()._map(path, read, coding, ledger)
        with opened(path) as image:
            return (image.height, image.width), {MAP_KEY: path}


def _roots(source: Path) -> list[Path]:
    """Where the dataset may start: in SOURCE, or directly below it."""
    return [source, *entries(source, 20)[0]]

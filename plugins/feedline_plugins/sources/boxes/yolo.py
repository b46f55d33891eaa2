"""YOLO datasets, as Darknet and Ultralytics lay them out."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated as Checked
from typing import Any, Self

import pydantic

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.boxes import yolo_layout as layout
from feedline_plugins.sources.boxes.detection import Annotated, _DetectionImporter, state_pose
from feedline_plugins.sources.boxes.yolo_lines import Grammar, LabelFile
from feedline_plugins.sources.importing.class_names import YAML_SUFFIXES, read_names, read_yaml
from feedline_plugins.sources.importing.files import (
    IMAGE_SUFFIXES,
    absolute,
    common_folder,
    ending,
    files_under,
    glimpse,
    name_below,
    normal,
)
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.splits import by_split, chosen_split

Pairs = dict[Path, Path | None]
"""Images, each with its label file if it has one."""
_BLANK = pydantic.BeforeValidator(lambda value: None if value in ("", "null", "~") else value)


@dataclass(frozen=True)
class _Pose:
    kpt_shape: Checked[
        tuple[Checked[int, pydantic.Field(ge=1, le=10_000)], Checked[int, pydantic.Field(ge=2, le=3)]] | None, _BLANK
    ] = None
    flip_idx: Checked[list[int] | None, _BLANK] = None
    kpt_names: Checked[dict[str, list[str]] | list[str] | None, _BLANK] = None

    @property
    def names(self) -> list[str]:
        """The keypoints' names, if all classes give the same ones. Otherwise they are numbered."""
        count = self.kpt_shape[0] if self.kpt_shape else 0
        lists = self.kpt_names.values() if isinstance(self.kpt_names, dict) else [self.kpt_names or []]
        names, *others = set(map(tuple, lists)) or [()]
        return (
            list(names)
            if not others and len(set(names)) == len(names) == count
            else [f"keypoint {n}" for n in range(count)]
        )


@dataclass(frozen=True)
class Yolo(_DetectionImporter):
    """YOLO text labels to Object Detection API records. SOURCE is `data.yaml`, or a folder with labels at any depth.

    A line is a box, a polygon, a pose or an oriented box, in shares of the image. Class 0 gets the id 1.
    An image without a label file is kept as background.

    A split with no label files at all is more likely a mistake, so it is refused unless it is the test split. A label
    file lies beside its image, or at the same path with `labels` in place of the last `images`.

    In `data.yaml`, a split is a folder, a text file that lists images, an image, or a list of these. Paths start from
    the key `path`, or from the YAML file's folder where that does not exist. A missing split is an error only when it
    is read, and the key `download` is never run. Without a YAML file, names come from `*.names` or `classes.txt`. A
    class that has no name is called by its number, as `class_3`, and counted.

    After the class, a line has:

    - `x y width height` for a box.
    - x and y of 3 or more corners for a polygon, which gives a mask and the box around it. A box among polygons has an
      empty mask of weight 0. If every polygon of the split has 4 corners, they are also oriented boxes.
    - a box and keypoints, as `kpt_shape` says. `flip_idx` or `kpt_names` tell left from right.
    - one more number: a track id if all such numbers are whole, and else a score. Two more are a score and a track id.

    Six numbers could be a triangle, or a box with a score and a track id. They are the latter if every line of even
    length ends in a whole number from 1 up. Track ids are stored for `format.load=[track_ids]`, with -1 for none, and
    scores under `image/object/score`.
    """

    names: Path | None = None
    """The classes in order: a name on each line, or a YAML file with `names`. Unset: it is looked for nearby."""
    masks: bool = True
    """Store the masks of polygons, if there are any. This needs the extra `coco`."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        files = glimpse(source)
        if any(layout.is_dataset_yaml(path) for path in files if source in (path, path.parent)):
            return True
        return source.is_dir() and any(map(layout.starts_with_label, ending(files, [".txt"])[:200]))

    def for_format(self, format: feedline.Format) -> Self:
        return replace(self, masks=self.masks and format.reads("masks"))

    def find_splits(self, source: Path) -> Mapping[str, tuple[feedline.Importer, Path]]:
        """The YAML file's splits. One with the same paths as an earlier one is read as that one.

        A split whose path is missing gets that path as its source, so that only reading it fails.
        """
        stated = {} if self.split else self._stated(source)[1]
        first = {tuple(places): name for name, places in reversed(stated.items())}
        return {
            name: (replace(self, split=first[tuple(places)]), next(iter(_absent(places)), source))
            for name, places in stated.items()
        } or super().find_splits(source)

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        config, stated = self._stated(source)
        # If no split is chosen and the splits only divide one folder of labels, all of it is read, as with VOC.
        folders = {
            path.parent for path in ending(ledger.files, [".txt"]) if not self.split and layout.may_be_label(path)
        }
        whole = len(folders - {source}) == 1 and len({tuple(each) for each in stated.values() if not _absent(each)}) > 1
        if config and stated and not whole:
            pairs = self._stated_pairs(config, stated, ledger)
        else:
            pairs = self._found_pairs(source if source.is_dir() else source.parent, ledger)
        labels = {image: LabelFile.read(ledger.use(path)) for image, path in pairs.items() if path}
        given = config if stated or source == config else None
        names_file = ledger.use(
            self.names
            or given
            or layout.names_near(common_folder([each.path for each in labels.values()] or pairs), source)
        )
        names = dict(enumerate(read_names(names_file, ledger.notes), 1))
        pose = _pose(ledger.use(config or names_file))
        lines = [values for file in labels.values() for values in file.long_lines()]
        grammar, top = Grammar.of(lines, len(names), pose.kpt_shape), common_folder(pairs)

        def annotated(image: Path) -> Annotated:
            file, name = labels.get(image), name_below(image, top)
            read = functools.partial(grammar.labels, file, self.masks, ledger)
            lines = file and (file.path, len(file.text.strip().splitlines()))
            return Annotated(image, name, name.removesuffix(image.suffix), read, relative=True, lines=lines)

        ledger.notes.update("images without a label file" for label in pairs.values() if not label)
        if pose.kpt_shape:
            state_pose(ledger, pose.names, pose.flip_idx or ())
        ledger.state("categories", None, dict(enumerate(names.values())))
        label_map = label_map_text(names, {id: dict(enumerate(pose.names)) for id in names})
        return self._conversion(list(map(annotated, pairs)), names, label_map, ledger, grammar.oriented, (grammar, top))

    def _splits(self, source: Path) -> Collection[str]:
        folder = source if source.is_dir() else source.parent
        return by_split(filter(layout.may_be_label, files_under(folder, [".txt"])), folder)

    def _stated(self, source: Path) -> tuple[Path | None, dict[str, list[Path]]]:
        """The YAML file and its splits. If none of those is there, the folders themselves must tell."""
        if source.is_file() and source.suffix.lower() not in YAML_SUFFIXES:
            raise feedline.DataError(f"{source} is no YAML file. Name the dataset's `data.yaml` or its folder.")
        config = source if source.is_file() else None if self.names else layout.yaml_in(source)
        stated = layout.stated_splits(config) if config and not self.images else {}
        if all(map(_absent, stated.values())):
            if stated and source == config:
                missing = _absent(next(iter(stated.values())))[0]
                raise feedline.DataError(f"{config} names {missing}, which is missing. Check its `path` and splits.")
            return config, {}
        return config, stated

    def _stated_pairs(self, config: Path, stated: dict[str, list[Path]], ledger: Ledger) -> Pairs:
        present = {name: places for name, places in stated.items() if not _absent(places)}
        distinct = {tuple(places): name for name, places in reversed(present.items())}
        split = chosen_split(self.split, stated if self.split else list(distinct.values())[::-1], config)
        if split not in present:
            raise feedline.DataError(f"{config}: the split {split!r} lacks {_absent(stated[split])[0]}.")
        images = {name: layout.images_of(places, config, ledger) for name, places in present.items()}
        if not images[split]:
            raise feedline.DataError(f"{config}: the split {split!r} holds no images in {stated[split][0]}.")
        near = functools.cache(lambda parts: layout.label_folders(Path(*parts)))
        for name, others in images.items():
            if stated[name] != stated[split]:
                ledger.leave(others)
                ledger.leave(f"{each}{os.sep}{image.stem}.txt" for image in others for each in near(image.parts[:-1]))
        folders = {folder for parts in {image.parts[:-1] for image in images[split]} for folder in near(parts)}
        files = [path for folder in folders for path in ledger.within(folder)]
        for folder in filter(Path.is_dir, stated[split]):
            files += ledger.under(near(folder.parts)[0])
        files = list({absolute(path): path for path in files}.values())
        found = list(filter(layout.may_be_label, ending(files, [".txt"])))
        ledger.leave(ending(files, IMAGE_SUFFIXES), "image in no split")
        ledger.leave(found, "label file without an image of the split")
        texts = {absolute(path)[: -len(".txt")]: normal(path) for path in found}
        pairs = {
            image: next(
                filter(None, (texts.get(f"{each}{os.sep}{image.stem}") for each in near(image.parts[:-1]))), None
            )
            for image in images[split]
        }
        if split != "test" and not any(pairs.values()):
            wanted = near(images[split][0].parts[:-1])[0] / f"{images[split][0].stem}.txt"
            raise feedline.DataError(f"{config}: no image of the split {split!r} has a label file, such as {wanted}.")
        return _checked(pairs)

    def _found_pairs(self, source: Path, ledger: Ledger) -> Pairs:
        texts = list(filter(layout.may_be_label, ending(ledger.files or ledger.under(source), [".txt"])))
        if not texts:
            raise feedline.DataError(f"{source} holds no label files (*.txt).")
        groups = by_split(texts, source)
        split = chosen_split(self.split, groups, source)
        images = self._images_of(texts, lambda path, images: path.stem in images, source, ledger)
        labelled: dict[Path, tuple[str, Path]] = {}
        owners: dict[Path, str] = {}  # an image without labels goes to the first split that uses its folder
        for name, own in groups.items():
            for path in own:
                for image in images[path.parent].get(path.stem, ()):
                    if (other := labelled.setdefault(image, (name, path))[1]) != path:
                        raise feedline.DataError(f"both {other} and {path} label {image}. Name one of their folders.")
            for folder in dict.fromkeys(path.parent for path in own):
                owners |= {image: name for each in images[folder].values() for image in each if image not in owners}
        owners |= {image: name for image, (name, _) in labelled.items()}
        for name in groups.keys() - {split}:
            others = [*groups[name], *(image for image, owner in owners.items() if owner == name)]
            ledger.leave(others) if name else ledger.leave(others, "in no split")
        ledger.leave(texts, "label file without an image")
        pairs = {image: labelled.get(image, ("", None))[1] for image, owner in owners.items() if owner == split}
        if not pairs:
            raise self._no_images(source)
        return _checked(pairs)


def _absent(places: list[Path]) -> list[Path]:
    """An image that is missing is one bad record, not a missing split."""
    return [place for place in places if not place.exists() and place.suffix.lower() not in IMAGE_SUFFIXES]


def _checked(pairs: Pairs) -> Pairs:
    images: dict[Path, Path] = {}
    for image, label in pairs.items():
        if label and images.setdefault(label, image) != image:
            raise feedline.DataError(f"{label} needs exactly one image, but there are {images[label]} and {image}.")
    return pairs


def _pose(config: Path) -> _Pose:
    content: Any = read_yaml(config) if config.suffix.lower() in YAML_SUFFIXES else {}
    try:
        pose = pydantic.TypeAdapter(_Pose).validate_python(content)
    except pydantic.ValidationError as error:
        raise feedline.DataError(f"{config}: `{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
    flips, count = pose.flip_idx or [], len(pose.names)
    if flips and count and (sorted(flips) != list(range(count)) or [flips[n] for n in flips] != sorted(flips)):
        raise feedline.DataError(f"{config}: `flip_idx` must give each of the {count} keypoints its counterpart.")
    return pose

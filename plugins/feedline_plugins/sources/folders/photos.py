"""One folder of images for each class."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.importing import class_folders
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, ending, entries, glimpse
from feedline_plugins.sources.importing.media import Photos
from feedline_plugins.sources.importing.pairing import has_masks
from feedline_plugins.sources.importing.pictures import load_picture, looks_like_mask
from feedline_plugins.sources.importing.splits import split_of_folder, usual_name


@dataclass(frozen=True)
class Folders(class_folders._FolderImporter):
    """Class folders of images to ImageNet-style records. SOURCE holds one folder for each class, or for each split.

    Images may lie at any depth in their class's folder. An empty folder keeps its id. A split without class folders, as
    test sets often are, is left out. The records come in a fixed order that mixes the classes, so that a stream does
    not get one class after another.

    Splits under one SOURCE share their ids. Folders that you convert separately disagree if one lacks a class, so give
    the others the first one's `label_map.pbtxt`.
    """

    precedence, suffixes, absence = -1, IMAGE_SUFFIXES, "images. It should hold one folder of them for each class"

    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        if not (source.is_dir() and class_folders.plain_files(source, IMAGE_SUFFIXES)) or has_masks(source):
            return False
        roots = class_folders.split_folders(source, IMAGE_SUFFIXES).values() or [source]
        classes = [folder for root in roots for folder in entries(root, 1000)[0]]
        # Folders that each hold splits are kinds of files, as in `leftImg8bit/train`.
        inner = (folder.name for each in classes[:4] for folder in entries(each, 100)[0])
        if len(names := {folder.name for folder in classes}) < 2 or any(map(split_of_folder, inner)):
            return False
        if _look_like_splits(names):
            raise feedline.DataError(
                f"the folders {', '.join(sorted(names))} in {source} look like splits, not classes. Name one of them, "
                "or rename them `train`, `val` and `test`. If they are classes, set `data.source=folders`."
            )
        _refuse_masks(source)
        return True

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, root, groups = self._files(source)
        names = class_folders.folder_classes(files := groups[root], root)
        if root == source and all(map(split_of_folder, set(names))):
            raise feedline.DataError(f"{source} holds splits without class folders. Read them as `images`.")
        if not class_folders.has_classes(files, root, ledger):
            problem = (
                f"the folder {root / names[0]} is no class. Where a table gives the classes, leave `data.source` unset."
            )
            raise feedline.DataError(f"{problem} For images without labels, set it to `images`.")
        ids = class_folders.class_ids(names, class_folders.all_folder_classes(groups, ledger), self.label_map, ledger)
        return class_folders.conversion(Photos(ledger), files, root, names, ids)

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_picture(key, path)

    def _splits(self, source: Path) -> dict[str, Path]:
        return class_folders.with_classes(super()._splits(source))


def _refuse_masks(source: Path) -> None:
    """Files that are named like others, and are flat where those are photos, are masks under a name of their own."""
    files, twins = ending(glimpse(source), IMAGE_SUFFIXES), []
    by_stem = {path.stem: path for path in files if path.suffix.lower() in (".jpg", ".jpeg")}
    by_stem = {path.stem: path for path in files} | by_stem
    for path in (path for path in files if path.suffix.lower() not in (".jpg", ".jpeg")):
        start, _, end = path.stem.replace("-", "_").rpartition("_")
        if (other := by_stem.get(start)) and other.parent == path.parent:
            twins.append((path, other, end))
        elif (other := by_stem[path.stem]).parent != path.parent:
            twins.append((path, other, ""))
    flat = [(looks_like_mask(first), looks_like_mask(second)) for first, second, _ in twins[:3]]
    if len(flat) > 1 and len(set(flat)) == 1 and flat[0][0] != flat[0][1]:
        mask, image = twins[0][:2] if flat[0][0] else twins[0][1::-1]
        marker = twins[0][2] or next(part for part in mask.parts if part not in image.parts)
        raise feedline.DataError(
            f"{mask} looks like a mask of {image}. If it is, set `data.source={{name: class_maps, marker: {marker}}}`. "
            "If both are photos of a class, set `data.source=folders`."
        )


def _look_like_splits(names: Collection[str]) -> bool:
    """As `seg_train` and `test1` do, but not `bullet_train` and `test_tube` among many classes."""
    splits = [split for name in names for split in map(usual_name, re.findall("[a-z]+", name.lower())) if split]
    return len(set(splits)) > 1 and 2 * len(splits) > len(names)

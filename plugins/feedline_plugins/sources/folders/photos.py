"""One folder of images for each class."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.importing import class_folders
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, entries
from feedline_plugins.sources.importing.pictures import KEY, Picture, load_picture
from feedline_plugins.sources.importing.splits import _SplitImporter, split_of_folder, usual_name


@dataclass(frozen=True)
class Folders(_SplitImporter):
    """Class folders of images to ImageNet-style records. SOURCE holds one folder for each class, or for each split."""

    precedence = -1

    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        if not (source.is_dir() and class_folders.plain_files(source, IMAGE_SUFFIXES)):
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
        return True

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        root, groups = class_folders.files_of_split(source, self._splits(source), self.split, IMAGE_SUFFIXES, ledger)
        if not (files := groups[root]):
            raise feedline.DataError(f"{root} holds no images. It should hold one folder of them for each class.")
        names = class_folders.folder_classes(files, root)
        if root == source and all(map(split_of_folder, set(names))):
            raise feedline.DataError(f"{source} holds splits without class folders. Read them as `images`.")
        ids = class_folders.class_ids(names, class_folders.all_folder_classes(groups, ledger), self.label_map, ledger)
        ledger.need("experiment=classification", "format.fields.classes.label_map={out}/label_map.pbtxt")

        def record(number: int) -> dict[str, Any]:
            picture = Picture.read(files[number], ledger)
            height, width = picture.stored_size if picture.stored_format == "jpeg" else picture.size
            return picture.features | {
                "image/height": height,
                "image/width": width,
                "image/filename": files[number].relative_to(root).as_posix(),
                "image/class/label": ids[names[number]],
                "image/class/text": names[number],
            }

        by_id = {id: name for name, id in ids.items()}
        ledger.state("image", KEY)
        ledger.state("classes", "image/class/label", by_id)
        return ledger.conversion(class_folders.mixed(len(files)), record, files.__getitem__, label_map_text(by_id))

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_picture(key, path)

    def _splits(self, source: Path) -> dict[str, Path]:
        """A split without class folders, as test sets often are, has no labels to read."""
        folders = class_folders.split_folders(source, IMAGE_SUFFIXES)
        return {name: folder for name, folder in folders.items() if entries(folder, 1000)[0]}


def _look_like_splits(names: Collection[str]) -> bool:
    """As `seg_train` and `test1` do, but not `bullet_train` and `test_tube` among many classes."""
    splits = [split for name in names for split in map(usual_name, re.findall("[a-z]+", name.lower())) if split]
    return len(set(splits)) > 1 and 2 * len(splits) > len(names)

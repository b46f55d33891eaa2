"""Images without labels."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline
from feedline_plugins.sources.boxes.detection import image_record
from feedline_plugins.sources.importing import class_folders
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES
from feedline_plugins.sources.importing.pictures import KEY, Picture, _PictureImporter
from feedline_plugins.sources.importing.splits import _SplitImporter


@dataclass(frozen=True)
class Images(_SplitImporter, _PictureImporter):
    """Images without labels to Object Detection API records without objects, for prediction. SOURCE is their folder."""

    precedence = -4

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return bool(class_folders.plain_files(source, IMAGE_SUFFIXES))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        root, groups = class_folders.files_of_split(source, self._splits(source), self.split, IMAGE_SUFFIXES, ledger)
        if not (files := groups[root]):
            raise feedline.DataError(f"{root} holds no images.")
        ledger.need("experiment=detection")
        ledger.state("image", KEY)
        ledger.notes["images with no labels, read as rows without objects"] = len(files)

        def record(path: Path) -> dict[str, Any]:
            name = path.relative_to(root).as_posix()
            return image_record(Picture.read(path, ledger), [], [], [], name, name)

        return ledger.conversion(files, record, Path)

    def _splits(self, source: Path) -> dict[str, Path]:
        return class_folders.split_folders(source, IMAGE_SUFFIXES)

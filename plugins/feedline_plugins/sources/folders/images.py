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


@dataclass(frozen=True)
class Images(class_folders._FolderImporter, _PictureImporter):
    """Images without labels to Object Detection API records without objects, for prediction. SOURCE is their folder."""

    precedence, suffixes, absence = -4, IMAGE_SUFFIXES, "images"

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return bool(class_folders.plain_files(source, IMAGE_SUFFIXES))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, root, groups = self._files(source)
        ledger.need("experiment=detection")
        ledger.state("image", KEY)
        ledger.notes["images with no labels, read as rows without objects"] = len(groups[root])

        def record(path: Path) -> dict[str, Any]:
            name = path.relative_to(root).as_posix()
            return image_record(Picture.read(path, ledger), [], [], [], name, name)

        return ledger.conversion(groups[root], record, Path)

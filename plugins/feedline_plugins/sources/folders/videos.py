"""Folders of video files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import feedline
from feedline_plugins.sounds import SOUND_SUFFIXES
from feedline_plugins.sources.importing import class_folders, media
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, ending, glimpse
from feedline_plugins.sources.importing.splits import split_of_folder
from feedline_plugins.videos import VIDEO_SUFFIXES


@dataclass(frozen=True)
class Videos(class_folders._FolderImporter):
    """Video files to records for `clips`. Folders directly under SOURCE are classes. It needs `feedline[video]`.

    It reads MP4, MOV, AVI, MKV, WebM, MPEG and WMV, and turns videos as players show them. A row decodes only from the
    key frame before each frame that it needs, and may decode 4 GiB of frames. An AVI or WMV file whose frames refer to
    later ones does not say when each is shown, so it is decoded whole.
    """

    precedence, suffixes, absence = -1, VIDEO_SUFFIXES, f"videos ({', '.join(VIDEO_SUFFIXES)})"

    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        """A folder of photos or sounds may hold a few videos too."""
        found = class_folders.plain_files(source, VIDEO_SUFFIXES)
        return bool(found) and not ending(glimpse(source), (*IMAGE_SUFFIXES, *SOUND_SUFFIXES))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, root, groups = self._files(source)
        files = groups[root]
        for inner in {path.parts[len(root.parts) :][:2] for path in files if len(path.parts) > len(root.parts) + 2}:
            if split_of_folder(inner[1]):
                raise feedline.DataError(f"{root / inner[0]} holds splits, and so is no class. Name that folder.")
        names = class_folders.folder_classes(files, root) if class_folders.has_classes(files, root, ledger) else []
        known = class_folders.all_folder_classes(groups, ledger) if names else ()
        ids = class_folders.class_ids(names, known, self.label_map, ledger)
        return class_folders.conversion(media.Videos(ledger), files, root, names, ids)

    def _splits(self, source: Path) -> dict[str, Path]:
        return class_folders.with_classes(folders := super()._splits(source)) or folders

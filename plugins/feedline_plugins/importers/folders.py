"""One folder of images for each class."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.importers.class_folders import class_ids, files_under, folder_classes, mixed
from feedline_plugins.importers.files import IMAGE_SUFFIXES, Picture


@dataclass(frozen=True)
class Folders(feedline.Importer):
    """Class folders of images to ImageNet-style records. SOURCE holds one folder for each class."""

    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    def __call__(self, source: Path) -> feedline.Conversion:
        files, notes = files_under(source, IMAGE_SUFFIXES)
        if not files:
            raise feedline.DataError(f"{source} holds no images. It should hold one folder of them for each class.")
        names = folder_classes(files, source)
        ids = class_ids(names, self.label_map)
        overrides = ["experiment=classification", "format.fields.classes.label_map={out}/label_map.pbtxt"]

        def record(path: Path, name: str) -> bytes:
            picture = Picture.read(path)
            if picture.orientation != 1:
                notes["images with an EXIF orientation"] += 1
                overrides[2:] = ["pixels.exif=apply"]
            return feedline.serialize(
                {
                    "image/encoded": picture.encoded,
                    "image/format": picture.format,
                    "image/height": picture.size[0],
                    "image/width": picture.size[1],
                    "image/filename": path.relative_to(source).as_posix(),
                    "image/class/label": ids[name],
                    "image/class/text": name,
                }
            )

        return feedline.Conversion(
            (record(files[number], names[number]) for number in mixed(len(files))),
            len(files),
            {"label_map.pbtxt": label_map_text({id: name for name, id in ids.items()})},
            overrides,
            notes,
        )

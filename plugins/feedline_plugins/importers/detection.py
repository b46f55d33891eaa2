"""What the importers of detection datasets share: from annotated image files to checked records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import feedline
from feedline_plugins.formats.boxes import ROUND_OFF
from feedline_plugins.formats.od_api.writer import detection_features
from feedline_plugins.importers.files import Picture

Columns = dict[str, list[Any]]
"""Record keys, each with one entry for every object."""


@dataclass(frozen=True)
class Object:
    place: str  # where the annotation stands, for messages
    box: Sequence[float]  # xmin, ymin, xmax, ymax
    class_id: int


@dataclass(frozen=True)
class Annotated:
    """One image and its objects."""

    path: Path
    filename: str
    source_id: str
    objects: Sequence[Object]
    size: tuple[float, float] | None = None  # (height, width), if the annotation states them
    relative: bool = False  # boxes are shares of the image, not pixels
    columns: Callable[[tuple[int, int]], Columns] = lambda size: {}


@dataclass(frozen=True)
class _DetectionImporter(feedline.Importer):
    images: Path | None = None
    """The folder of the images. Unset: it is looked for near the annotations."""
    exif: Literal["apply", "ignore"] = "apply"
    """Whether the labels were drawn on photos turned upright by their EXIF tag (`apply`) or as stored (`ignore`)."""
    repair_boxes: bool = False
    """Swap inverted sides, clip boxes that reach far out, and drop those beyond repair, instead of failing."""

    def _conversion(
        self,
        images: Iterable[Annotated],
        count: int,
        names: Mapping[int, str],
        label_map: str,
        notes: Counter[str],
    ) -> feedline.Conversion:
        overrides = ["format.label_map={out}/label_map.pbtxt"]

        def record(image: Annotated) -> bytes:
            picture = Picture.read(image.path)
            if picture.orientation != 1:
                notes[f"images with an EXIF orientation (--exif {self.exif})"] += 1
                if f"pixels.exif={self.exif}" not in overrides:
                    overrides.append(f"pixels.exif={self.exif}")
            size = self._size(image, picture)
            boxes, kept = self._boxes(image, size, notes)
            if not kept:
                notes["images without objects, kept as background"] += 1
            ids = [image.objects[number].class_id for number in kept]
            features = detection_features(
                picture.encoded,
                size,
                boxes,
                ids,
                [names[id] for id in ids],
                source_id=image.source_id,
                filename=image.filename,
                image_format=picture.format,
            )
            for key, column in image.columns(size).items():
                entries = [column[number] for number in kept]
                features[key] = entries if entries and isinstance(entries[0], bytes) else np.ravel(entries).tolist()
            return feedline.serialize(features)

        return feedline.Conversion(map(record, images), count, {"label_map.pbtxt": label_map}, overrides, notes)

    def _image_folder(self, candidates: Iterable[Path], holds_images: Callable[[Path], bool], source: Path) -> Path:
        folder = next(filter(holds_images, [self.images] if self.images else candidates), None)
        if folder is None:
            where = f"in {self.images}" if self.images else "near it"
            raise feedline.DataError(f"the images of {source} are not {where}. Give their folder with --images.")
        return folder

    def _size(self, image: Annotated, picture: Picture) -> tuple[int, int]:
        """The (height, width) that the labels refer to."""
        sideways = picture.orientation >= 5
        size = picture.size[::-1] if sideways and self.exif == "apply" else picture.size
        if image.size and all(image.size) and image.size != size:
            other = "ignore" if self.exif == "apply" else "apply"
            remedy = f"Try --exif {other}." if sideways else "Was the image resized after it was labelled?"
            raise feedline.DataError(
                f"{image.path} is {size[1]} wide and {size[0]} high, "
                f"but its annotation says {image.size[1]:g} and {image.size[0]:g}. {remedy}"
            )
        return size

    def _boxes(self, image: Annotated, size: tuple[int, int], notes: Counter[str]) -> tuple[list[Any], list[int]]:
        """Sound boxes in pixels, and the numbers of the objects that they belong to."""
        extent = np.tile(size[::-1], 2)
        boxes, kept = [], []
        for number, each in enumerate(image.objects):
            shares = np.divide(each.box, 1 if image.relative else extent)
            sound = np.sort(shares.reshape(2, 2), 0).ravel().clip(0, 1)
            if problem := _fault(shares):
                if not self.repair_boxes:
                    corners = ", ".join(f"{value:g}" for value in shares * extent)
                    raise feedline.DataError(
                        f"{each.place}: the box with xmin, ymin, xmax, ymax = {corners} {problem} "
                        f"({image.path.name} is {size[1]} wide and {size[0]} high). Fix it, or pass --repair-boxes."
                    )
                if not (sound[2:] > sound[:2]).all():
                    notes["boxes dropped as beyond repair"] += 1
                    continue
                notes["boxes repaired"] += 1
            elif (np.abs(sound - shares) * extent > 0.01).any():
                notes["boxes clipped to their image"] += 1
            boxes.append(sound * extent)
            kept.append(number)
        return boxes, kept


def _fault(shares: np.ndarray) -> str | None:
    if np.isnan(shares).any():
        return "holds NaN"
    if (shares[:2] > shares[2:]).any():
        return "has a minimum above its maximum"
    return "reaches out of the image" if (np.abs(shares - 0.5) > 0.5 + ROUND_OFF).any() else None

"""What the importers of detection datasets share: from annotated image files to checked records."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import feedline
from feedline_plugins.formats.boxes import ROUND_OFF, box_fault
from feedline_plugins.formats.od_api.classes import CLASS_ID
from feedline_plugins.formats.od_api.oriented import CORNER_KEYS
from feedline_plugins.formats.od_api.writer import BOX_KEYS, detection_features
from feedline_plugins.formats.skeleton import OVERHANG, SKELETONS, pairs_by_name
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, ending, entries, images_near, normal
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.pictures import KEY, Picture, _PictureImporter
from feedline_plugins.sources.importing.splits import _SplitImporter

Columns = dict[str, list[Any]]
"""Record keys, each with one entry for every object."""
ByStem = dict[str, list[Path]]


class Object(NamedTuple):
    place: str  # where the annotation stands, for messages
    box: Sequence[float]  # xmin, ymin, xmax, ymax
    class_id: int
    corners: np.ndarray | None = None  # [4, 2], of an oriented box; `box` is then the upright one around them

    @staticmethod
    def turned(place: str, box: Sequence[float], class_id: int, degrees: float) -> Object:
        """A box that is turned clockwise about its centre, as CVAT states it."""
        if not degrees % 360 or box[0] > box[2] or box[1] > box[3]:
            return Object(place, box, class_id)
        corners = corners_of(box)
        cos, sin, center = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), corners.mean(0)
        corners = (corners - center) @ [[cos, sin], [-sin, cos]] + center
        return Object(place, box_around(corners), class_id, corners)


@dataclass(frozen=True)
class Annotated:
    """One image. `labels` gives its objects and further columns for the (height, width) that the image has."""

    path: Path
    filename: str
    source_id: str
    labels: Callable[[tuple[int, int]], tuple[Sequence[Object], Columns]]
    size: tuple[float, float] | None = None  # (height, width), if the annotation states them
    relative: bool = False  # boxes are shares of the image, not pixels
    check: Callable[[], None] | None = None  # raises if the labels do not even tell the image
    further: Mapping[str, Any] = field(default_factory=dict)  # values of the whole record
    lines: tuple[Path, int] | None = None  # its own label file, and the most objects that this can hold


@dataclass(frozen=True)
class _DetectionImporter(_SplitImporter, _PictureImporter):
    images: Path | None = None
    """The folder of the images. Unset: it is looked for near the annotations."""
    exif: Literal["apply", "ignore"] = "apply"
    """Whether the labels were drawn on photos turned upright by their EXIF tag (`apply`) or as stored (`ignore`)."""
    repair_boxes: bool = False
    """Swap inverted sides, clip boxes that reach far out, and drop those beyond repair, instead of failing."""

    def _conversion(
        self,
        images: Sequence[Annotated],
        names: Mapping[int, str],
        label_map: str,
        ledger: Ledger,
        oriented: bool,
        rules: object = None,
    ) -> feedline.Conversion:
        """With `oriented`, every object also gets its four corners. `rules` decide how `lines` are read."""
        experiment = "oriented_detection" if oriented else "detection"
        ledger.need(*([] if ledger.overrides else [f"experiment={experiment}"]))
        ledger.need(*(["format.label_map={out}/label_map.pbtxt"] if label_map else []))
        ledger.state("image", KEY)
        ledger.state("boxes", BOX_KEYS, order="xyxy", units="normalized")
        ledger.state("classes", CLASS_ID, names, axis="instances")

        most, context = -1, hashlib.sha256(ascii((names, oriented, rules)).encode()).hexdigest()

        def made_from(number: int) -> tuple[Sequence[Path], str] | None:
            """A record that may be the fullest must be made, so that it is counted."""
            image = images[number]
            if image.lines is None or image.lines[1] > most:
                return None
            return (ledger.use(image.path), image.lines[0]), context

        def record(number: int) -> dict[str, Any]:
            nonlocal most
            image = images[number]
            if image.check:
                image.check()
            picture = Picture.read(image.path, ledger, self.exif, image.size)
            self._check_size(image, picture)
            objects, columns = image.labels(picture.size)
            boxes, kept = self._boxes(image, objects, picture.size, ledger)
            if len(kept) > most:
                ledger.state("fullest", None, axis="instances", count=(most := len(kept)), record=number)
            if not kept:
                ledger.notes["images without objects, kept as background"] += 1
            if oriented:
                columns = columns | _corner_columns(objects, 1 if image.relative else picture.size[::-1], ledger)
            ids = [objects[each].class_id for each in kept]
            features = image_record(picture, boxes, ids, [names[id] for id in ids], image.source_id, image.filename)
            for key, column in columns.items():
                values = [column[each] for each in kept]
                flat = len(set(map(type, values))) == 1 and isinstance(values[0], bytes | int | float)
                features[key] = values if flat else np.ravel(values).tolist()
            return features | dict(image.further)

        return ledger.conversion(
            range(len(images)), record, lambda number: images[number].path, label_map, None, made_from
        )

    def _images_of(
        self, files: Iterable[Path], fits: Callable[[Path, ByStem], object], source: Path, ledger: Ledger
    ) -> dict[Path, ByStem]:
        """For each folder of label files, the images in the likeliest folder that has one that `fits` any of them."""
        folders: dict[Path, list[Path]] = {}
        for path in files:
            folders.setdefault(path.parent, []).append(path)
        listed: dict[Path, ByStem] = {}
        found: dict[Path, ByStem] = {folder: {} for folder in folders}
        for folder, labels in folders.items():
            candidates = images_near(folder)
            if self.images:
                inner = normal(folder).parts[1:]
                candidates = [normal(self.images).joinpath(*inner[start:]) for start in range(len(inner) + 1)]
            for near in candidates:
                if near not in listed:
                    listed[near] = by_stem(ending(entries(near)[1], IMAGE_SUFFIXES))
                if listed[near] and any(fits(path, listed[near]) for path in labels):
                    found[folder] = listed[near]
                    ledger.within(near)
                    break
            else:
                ledger.depend(*candidates[:-1])
        if not any(found.values()):
            raise self._no_images(source)
        return found

    def _no_images(self, source: Path) -> feedline.DataError:
        where = f"in {self.images}" if self.images else "near it"
        return feedline.DataError(f"the images of {source} are not {where}. Give their folder with {option('images')}.")

    def _check_size(self, image: Annotated, picture: Picture) -> None:
        if image.size and all(image.size) and image.size != picture.size:
            raise feedline.DataError(
                f"{image.path} is {picture.size[1]} wide and {picture.size[0]} high, "
                f"but its annotation says {image.size[1]:g} and {image.size[0]:g}. {picture.remedy}"
            )

    def _boxes(
        self, image: Annotated, objects: Sequence[Object], size: tuple[int, int], ledger: Ledger
    ) -> tuple[np.ndarray, list[int]]:
        """Sound boxes in pixels, and the numbers of the objects that they belong to."""
        extent = np.array([*size[::-1]] * 2)
        shares = np.array([each.box for each in objects], float).reshape(-1, 4) / (1 if image.relative else extent)
        if all(0 <= left <= right <= 1 and 0 <= top <= bottom <= 1 for left, top, right, bottom in shares.tolist()):
            ledger.annotations(len(objects))
            return shares * extent, list(range(len(objects)))
        sound, kept = shares.clip(0, 1), []
        clipped = (np.abs(sound - shares) * extent > 0.01).any(1)
        for number, (each, box) in enumerate(zip(objects, shares.tolist(), strict=True)):
            # The corners of a turned box may well lie outside the image.
            if problem := box_fault(box, ROUND_OFF if each.corners is None else OVERHANG):
                if not self.repair_boxes:
                    corners = ", ".join(f"{value:g}" for value in box * extent)
                    raise feedline.DataError(
                        f"{each.place}: the box with xmin, ymin, xmax, ymax = {corners} {problem} "
                        f"({image.path.name} is {size[1]} wide and {size[0]} high). "
                        f"Fix it, or pass {option('repair_boxes', 'true')}."
                    )
                sound[number] = feedline.Boxes(np.float32(box)).mended((1, 1))
                if not (sound[number, 2:] > sound[number, :2]).all():
                    ledger.annotations(1, "box beyond repair")
                    continue
                ledger.notes["boxes repaired"] += 1
            elif clipped[number]:
                ledger.notes["boxes clipped to their image"] += 1
            kept.append(number)
        ledger.annotations(len(kept))
        return sound[kept] * extent, kept


def image_record(
    picture: Picture, boxes: Any, ids: Sequence[int], texts: Sequence[str], source_id: str, filename: str
) -> dict[str, Any]:
    features = detection_features(b"", picture.size, boxes, ids, texts, source_id=source_id, filename=filename)
    del features[KEY]
    return features | picture.features


def by_stem(images: Iterable[Path]) -> ByStem:
    found: ByStem = {}
    for path in images:
        found.setdefault(path.stem, []).append(path)
    return found


def corners_of(box: Sequence[float]) -> np.ndarray:
    """[4, 2], clockwise from the top left."""
    return np.array(box, float)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def box_around(points: np.ndarray) -> list[float]:
    return [*points.min(0), *points.max(0)]


def keypoint_columns(points: np.ndarray) -> Columns:
    """From [objects, K, 3], with x and y as shares of the image."""
    return {
        "image/object/keypoint/x": list(points[..., 0]),
        "image/object/keypoint/y": list(points[..., 1]),
        "image/object/keypoint/visibility": list(points[..., 2].astype(int)),
        "image/object/keypoint/num": list((points[..., 2] > 0).sum(1)),
    }


def state_pose(ledger: Ledger, names: Sequence[str], counterparts: Sequence[int] = ()) -> None:
    """Keypoints of these names, and what trains on them. Where nothing tells left from right, none is flipped."""
    ledger.state("keypoints", "image/object/keypoint/x", dict(enumerate(names)))
    if counterparts:
        ledger.need("experiment=pose", f"format.pairs=[{','.join(map(str, counterparts))}]")
    elif tuple(names) == SKELETONS["coco"].names:
        ledger.need("experiment=coco_pose")
    else:
        ledger.need("experiment=pose", *([] if pairs_by_name(names) else ["augment.flip=null"]))


def _corner_columns(objects: Sequence[Object], extent: Any, ledger: Ledger) -> Columns:
    corners = [corners_of(each.box) if each.corners is None else each.corners for each in objects]
    note = "oriented boxes, read as upright boxes except by `experiment=oriented_detection`"
    ledger.notes.update(note for each in objects if each.corners is not None)
    shares = np.reshape(corners, (-1, 4, 2)) / extent
    return {key: list(shares[..., axis]) for axis, key in enumerate(CORNER_KEYS)}

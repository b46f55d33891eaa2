"""COCO's panoptic annotations: a JSON file, and for each image a PNG of segment ids."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.formats.deeplab import IGNORE, MAP_KEY
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.formats.od_api.masks import MASK_KEY
from feedline_plugins.sources.boxes.coco_file import (
    Panoptic,
    PanopticAnnotation,
    annotation_files,
    image_files,
    is_panoptic,
    read_dataset,
)
from feedline_plugins.sources.boxes.detection import Annotated, Columns, Object, _DetectionImporter
from feedline_plugins.sources.importing.class_names import class_name
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, ending, glimpse
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.pictures import opened
from feedline_plugins.sources.importing.splits import chosen_split

_SEGMENTS = "segments "  # starts the key of the PNG file; the rest is JSON, with the class of each segment
_SEGMENT_ID = "image/object/segment_id"


@dataclass(frozen=True)
class CocoPanoptic(_DetectionImporter):
    """COCO panoptic to records with a class map of all segments, and with boxes and masks of the things.

    SOURCE is the JSON file or the dataset's folder. The map's ids count the sorted categories from 0.

    Unlabelled pixels are ignored. A folder that also has `instances*.json` stands for that, so name the panoptic file.

    `experiment=segmentation` gets the map, and experiments with boxes get the things. For both at once, add
    `'format.fields.class_map={key:image/segmentation/class/encoded,kind:class_map}'` to the latter.
    """

    precedence = 1

    segments: Path | None = None
    """The folder of the PNG files. Unset: the one that is named like the JSON file."""
    masks: bool = True
    """Store a mask of each thing."""
    class_map: bool = True
    """Store the class map."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        """A folder that also has COCO's `instances` stands for those."""
        files = ending(glimpse(source), [".json"])[:50]
        return not any(path.name.startswith("instances") and path != source for path in files) and any(
            map(is_panoptic, files)
        )

    def for_format(self, format: feedline.Format) -> Self:
        wanted: Any = {name: getattr(self, name) and format.reads(name) for name in ("masks", "class_map")}
        return replace(self, **wanted)

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, files = self._ledger(source), annotation_files(source, is_panoptic)
        path = ledger.use(files[chosen_split(self.split, files, source)])
        dataset = read_dataset(path, Panoptic)
        categories = sorted(dataset.categories, key=lambda each: each.id)
        for other in set(files.values()) - {path}:
            if sorted(read_dataset(other, Panoptic, False).categories, key=lambda each: each.id) != categories:
                raise feedline.DataError(f"{path} and {other} differ in their categories. Name one of them.")
        if self.class_map and len(categories) > IGNORE:
            problem = f"has {len(categories)} categories, but a class map holds {IGNORE} at most."
            raise feedline.DataError(f"{path} {problem} Pass {option('class_map', 'false')}.")
        shift = int(any(each.id == 0 for each in categories))  # ids of objects start at 1
        things = {each.id: each.id + shift for each in categories if each.isthing}
        names = {things[each.id]: class_name(each.name) for each in categories if each.isthing}
        places = {each.id: place for place, each in enumerate(categories)}
        by_image = {str(each.image_id): (number, each) for number, each in enumerate(dataset.annotations)}
        folder, found = image_files(self, path, dataset.images, ledger)
        annotated = []
        for image, name in zip(dataset.images, found, strict=True):
            if (pair := by_image.pop(str(image.id), None)) is None:
                ledger.notes["images without an annotation, left out"] += 1
                continue
            place, png = f"{path}, annotations[{pair[0]}]", (self.segments or path.with_suffix("")) / pair[1].file_name
            classes = {each.id: places.get(each.category_id) for each in pair[1].segments_info}
            files_of = (
                {f"{_SEGMENTS}{json.dumps(sorted(classes.items()))}": png} if self.masks or self.class_map else {}
            )
            labels = functools.partial(_things, pair[1], place, png, things, places, ledger)
            size = image.height or 0, image.width or 0
            annotated.append(Annotated(folder / name, name, str(image.id), labels, size, further=files_of))
        for number, each in by_image.values():
            raise feedline.DataError(
                f"{path}, annotations[{number}]: its image_id {each.image_id!r} is not among `images`."
            )
        ledger.depend(*files.values())
        ledger.leave(files.values())
        ledger.leave(ending(ledger.files, IMAGE_SUFFIXES), f"not listed in {path.name}")
        every = [class_name(each.name) for each in categories]
        ledger.need("experiment=segmentation", "format.names={out}/classes.txt")
        ledger.state("class_map", MAP_KEY, dict(enumerate(every)))
        ledger.state("categories", None, {each.id: class_name(each.name) for each in categories})
        ledger.state("image_id", "image/source_id", kind="text", numbers=isinstance(dataset.images[0].id, int))
        conversion = self._conversion(annotated, names, "", ledger, oriented=False)
        return replace(
            conversion, files={"classes.txt": "\n".join([*every, ""]), "label_map.pbtxt": label_map_text(names)}
        )

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        """A segment's id is red + 256 × green + 256² × blue, and 0 where nothing is labelled."""
        if not key.startswith(_SEGMENTS):
            return super().load_file(key, path, labels)
        with opened(path) as image:
            segments = np.asarray(image.convert("RGBA")).view("<u4")[..., 0] & 0xFFFFFF
        ids, classes = np.array(sorted({0: IGNORE, **dict(json.loads(key.removeprefix(_SEGMENTS)))}.items())).T
        places = np.searchsorted(ids, segments).clip(max=len(ids) - 1)
        if (unlisted := segments[ids[places] != segments]).size:
            raise feedline.DataError(f"{path} has the segment {unlisted[0]}, which its `segments_info` lacks. Add it.")
        things = tf.train.Example.FromString(labels).features.feature[_SEGMENT_ID].int64_list.value
        masks = {MASK_KEY: [_png(segments == id) for id in things]} if self.masks else {}
        return masks | ({MAP_KEY: _png(classes[places])} if self.class_map else {})

    def _splits(self, source: Path) -> Collection[str]:
        return annotation_files(source, is_panoptic)


def _things(
    annotation: PanopticAnnotation,
    place: str,
    png: Path,
    things: Mapping[int, int],
    known: Collection[int],
    ledger: Ledger,
    size: tuple[int, int],
) -> tuple[list[Object], Columns]:
    with opened(ledger.small(ledger.use(png))) as image:
        if image.size != size[::-1]:
            raise feedline.DataError(f"{png} is {image.width} wide and {image.height} high, but its image is not.")
    objects, own = [], [each for each in annotation.segments_info if each.category_id in things]
    for each in (each for each in annotation.segments_info if each.category_id not in known):
        raise feedline.DataError(f"{place}: its category_id {each.category_id} is not among `categories`.")
    for each in own:
        x, y, width, height = each.bbox
        objects.append(Object(f"{place}, segment {each.id}", (x, y, x + width, y + height), things[each.category_id]))
    ledger.notes.update(
        ["segments of stuff, which only the class map holds"] * (len(annotation.segments_info) - len(own))
    )
    return objects, {
        _SEGMENT_ID: [each.id for each in own],
        "image/object/area": [each.bbox[2] * each.bbox[3] if each.area is None else each.area for each in own],
        "image/object/is_crowd": [int(bool(each.iscrowd)) for each in own],
    }


def _png(values: np.ndarray) -> Any:
    return cv2.imencode(".png", values.astype(np.uint8))[1].tobytes()

"""COCO annotation files."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.boxes.coco_file import (
    Annotation,
    Category,
    Dataset,
    annotation_files,
    image_files,
    is_coco,
    read_dataset,
)
from feedline_plugins.sources.boxes.detection import (
    Annotated,
    Columns,
    Object,
    _DetectionImporter,
    box_around,
    keypoint_columns,
    state_pose,
)
from feedline_plugins.sources.boxes.masks import decode_mask, mask_columns, outlines_of
from feedline_plugins.sources.importing.class_names import class_name
from feedline_plugins.sources.importing.files import (
    IMAGE_SUFFIXES,
    ending,
    entries,
    glimpse,
)
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.splits import by_split, chosen_split

Placed = list[tuple[str, Annotation]]
"""Annotations, each with its place in the file."""
Parts = Mapping[int, Sequence[str]]
"""The names of each category's keypoints."""
_AREA, _CROWD = "image/object/area", "image/object/is_crowd"


@dataclass(frozen=True)
class Coco(_DetectionImporter):
    """COCO JSON to Object Detection API records. SOURCE is the JSON file, or a dataset folder with one for each split.

    It keeps boxes, areas, crowds, keypoints, and masks from polygons and both RLE forms, which it stores as PNG.

    Making masks takes time, so in place it is done only if the config loads them. Of a folder with several kinds of
    JSON file, `instances*.json` is read. For keypoints, name `person_keypoints_*.json`.

    - If a category has the id 0, as from Roboflow and Label Studio, all ids rise by 1, since ids in records start at 1.
    - Of a `file_name` that is a path on another machine, the longest end that exists in the image folder counts.
      Without a `file_name`, as in LVIS, the end of `coco_url` does.
    - An object without a `bbox` gets the box around its polygons, mask or labelled keypoints, or else is left out.
    - `annotations`, `width` and `height` may be missing or null.
    - CVAT's `attributes.rotation` gives an oriented box.
    """

    masks: bool = True
    """Store the masks, if there are any. This needs the extra `coco`."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        # Roboflow's file lies among the images, so it may not be among the few files that `glimpse` lists.
        known = [folder / "_annotations.coco.json" for folder in (source, *entries(source, 20)[0])]
        return any(map(is_coco, [*known, *ending(glimpse(source), [".json"])[:50]]))

    def for_format(self, format: feedline.Format) -> Self:
        return replace(self, masks=self.masks and format.reads("masks"))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, files = self._ledger(source), annotation_files(source)
        split = chosen_split(self.split, files, source)
        path = ledger.use(files[split])
        categories = {
            name: read_dataset(each, Dataset, False).categories for name, each in files.items() if name != split
        }
        dataset = read_dataset(path, Dataset)
        categories = {name: categories.get(name, dataset.categories) for name in files}
        names, ids = _classes(categories)
        _note_classes(dataset.categories, ids[split], ledger)
        objects, own_parts = _by_image(dataset, path, ledger), _parts(dataset)
        parts: dict[int, Sequence[str]] = {
            ids[name][each.id]: each.keypoints or [] for name in files for each in categories[name]
        }
        parts |= {ids[split][id]: own for id, own in own_parts.items()}
        part_ids = {name: id for id, name in enumerate(dict.fromkeys(name for own in parts.values() for name in own))}
        has_masks = self.masks and any(each.segmentation for each in dataset.annotations)
        has_keypoints = bool(part_ids) and (len(files) > 1 or not dataset.annotations)
        has_keypoints |= any(each.keypoints for each in dataset.annotations)

        def labels(mine: Placed, size: tuple[int, int]) -> tuple[list[Object], Columns]:
            boxes = [each.bbox or _box_of_shape(each, size, place) for place, each in mine]
            found = [
                Object.turned(place, (x, y, x + width, y + height), ids[split][each.category_id or 0], each.rotation)
                for (place, each), (x, y, width, height) in zip(mine, boxes, strict=True)
            ]
            stated = [each.area for _, each in mine]
            areas = [abs(box[2] * box[3]) if area is None else area for area, box in zip(stated, boxes, strict=True)]
            return found, {
                _AREA: areas,
                _CROWD: [int(bool(each.iscrowd)) for _, each in mine],
                **(mask_columns(((at, each.segmentation) for at, each in mine), size, ledger) if has_masks else {}),
                **(_keypoints(mine, size, own_parts, part_ids) if has_keypoints else {}),
            }

        folder, found = image_files(self, path, dataset.images, ledger)
        annotated = [
            Annotated(
                folder / name,
                name,
                str(image.id),
                functools.partial(labels, objects[str(image.id)]),
                (image.height or 0, image.width or 0),
            )
            for image, name in zip(dataset.images, found, strict=True)
        ]
        ledger.depend(*files.values())
        ledger.leave(files.values())
        ledger.leave(
            each for name, own in by_split(ledger.files, source).items() if name not in (split, "") for each in own
        )
        for near in {folder / name for name in {os.path.dirname(name) for name in found}}:
            ledger.leave(ending(ledger.within(near), IMAGE_SUFFIXES), f"not listed in {path.name}")
        if has_keypoints:
            state_pose(ledger, list(part_ids))
        ledger.state("is_crowd", _CROWD, kind="tensor", axis="instances", type="int64", dtype="int32")
        ledger.state("area", _AREA, kind="tensor", axis="instances")
        ledger.state("categories", None, {each.id: class_name(each.name) for each in dataset.categories})
        ledger.state("image_id", "image/source_id", kind="text", numbers=isinstance(dataset.images[0].id, int))
        keypoints = {id: {part_ids[name]: name for name in own} for id, own in parts.items()}
        label_map = label_map_text(names, keypoints if has_keypoints else {})
        return self._conversion(annotated, names, label_map, ledger, any(e.rotation % 360 for e in dataset.annotations))

    def _splits(self, source: Path) -> Collection[str]:
        return annotation_files(source)


def _classes(splits: Mapping[str, Sequence[Category]]) -> tuple[dict[int, str], dict[str, dict[int, int]]]:
    """One name for each class id over all splits, and for each split the class ids of its categories."""
    shift = int(any(category.id == 0 for own in splits.values() for category in own))
    names: dict[int, str] = {}
    ids: dict[str, dict[int, int]] = {split: {} for split in splits}
    for split, categories in splits.items():
        earlier = {name: id for id, name in names.items()}
        for category in categories:
            id, name = category.id + shift, class_name(category.name)
            if names.get(id) != name:
                id = earlier.get(name) or (max(names) + 1 if id in names else id)
            names[id], ids[split][category.id] = name, id
    return names, ids


def _note_classes(categories: Sequence[Category], ids: Mapping[int, int], ledger: Ledger) -> None:
    if ids and all(new == old + 1 for old, new in ids.items()):
        ledger.notes["class ids raised by 1, since 0 is for the background"] = len(ids)
    elif changed := sum(new != old for old, new in ids.items()):
        ledger.notes["class ids changed, so that the splits agree"] = changed
    if merged := len(categories) - len({class_name(each.name) for each in categories}):
        ledger.notes["categories that share their name with another, and keep their own id"] = merged


def _by_image(dataset: Dataset, path: Path, ledger: Ledger) -> dict[str, Placed]:
    objects: dict[str, Placed] = {str(image.id): [] for image in dataset.images}
    categories = {category.id for category in dataset.categories}
    for number, each in enumerate(dataset.annotations):
        place = f"{path}, annotations[{number}]"
        if str(each.image_id) not in objects:
            raise feedline.DataError(f"{place}: its image_id {each.image_id!r} is not among `images`.")
        if not (each.bbox or each.segmentation or any((each.keypoints or ())[2::3])):
            ledger.annotations(1, "no box, polygon or keypoint")
            continue
        if each.category_id not in categories:
            raise feedline.DataError(f"{place}: its category_id {each.category_id} is not among `categories`.")
        if each.iscrowd:
            ledger.notes["crowds, kept with `is_crowd`"] += 1
        objects[str(each.image_id)].append((place, each))
    if dataset.annotations and not any(objects.values()):
        raise feedline.DataError(f"{path}: no annotation has a `bbox`, a `segmentation` or `keypoints`.")
    return objects


def _box_of_shape(annotation: Annotation, size: tuple[int, int], place: str) -> tuple[float, ...]:
    """The x, y, width and height around the mask, the polygons or else the labelled keypoints."""
    with suppress(ValueError, TypeError, KeyError):
        if isinstance(annotation.segmentation, dict):
            pixels = np.argwhere(decode_mask(annotation.segmentation, size, place))[:, ::-1]
            points = np.concatenate([pixels, pixels + 1])
        elif annotation.segmentation:
            points = np.concatenate(outlines_of(annotation.segmentation))
        else:
            points = np.reshape(annotation.keypoints or [], (-1, 3))
            points = points[points[:, 2] > 0, :2]
        left, top, right, bottom = map(float, box_around(points))
        return left, top, right - left, bottom - top
    raise feedline.DataError(f"{place}: it has no `bbox`, and none follows from its segmentation or keypoints.")


def _parts(dataset: Dataset) -> Parts:
    """Keypoints that their category does not name are numbered."""
    counts = {each.category_id: len(each.keypoints) // 3 for each in dataset.annotations if each.keypoints}
    return {
        category.id: category.keypoints or [f"keypoint {number}" for number in range(counts.get(category.id, 0))]
        for category in dataset.categories
    }


def _keypoints(objects: Placed, size: tuple[int, int], parts: Parts, ids: Mapping[str, int]) -> Columns:
    points = np.zeros((len(objects), len(ids), 3))
    for row, (place, each) in zip(points, objects, strict=True):
        if each.keypoints:
            own = parts[each.category_id or 0]
            if len(each.keypoints) != 3 * len(set(own)) or len(set(own)) != len(own):
                raise feedline.DataError(
                    f"{place}: it has {len(each.keypoints)} keypoint values, but its category names "
                    f"{len(set(own))} different keypoints. Give x, y and visibility for each."
                )
            row[[ids[name] for name in own]] = np.reshape(each.keypoints, (-1, 3))
    return keypoint_columns(points / [size[1], size[0], 1])

"""COCO annotation files."""

from __future__ import annotations

import functools
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.importers.class_names import class_name
from feedline_plugins.importers.coco_masks import mask_png
from feedline_plugins.importers.detection import Annotated, Columns, Object, _DetectionImporter
from feedline_plugins.importers.files import files_in, images_near


@dataclass(frozen=True, slots=True)
class _Image:
    id: int | str
    file_name: str
    height: int = 0
    width: int = 0


@dataclass(frozen=True, slots=True)
class _Category:
    id: pydantic.NonNegativeInt
    name: str
    keypoints: list[str] | None = None


@dataclass(frozen=True, slots=True)
class _Annotation:
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None
    segmentation: Any = None
    keypoints: list[float] | None = None


@dataclass(frozen=True)
class _Dataset:
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


Placed = list[tuple[str, _Annotation]]
"""Annotations, each with its place in the file."""


@dataclass(frozen=True)
class Coco(_DetectionImporter):
    """COCO JSON to Object Detection API records. SOURCE is the JSON file, or a dataset folder with one in it.

    It keeps boxes, areas, crowds, keypoints, and masks from polygons and both RLE forms, which it stores as PNG.
    """

    masks: bool = True
    """Store the masks, if there are any. This needs the extra `coco`."""

    def __call__(self, source: Path) -> feedline.Conversion:
        path = _annotation_file(source)
        dataset, notes = _read(path), Counter[str]()
        objects = _by_image(dataset, path)
        shift = int(any(category.id == 0 for category in dataset.categories))
        if shift:
            notes["class ids raised by 1, since 0 is for the background"] = len(dataset.categories)
        names = {category.id + shift: class_name(category.name) for category in dataset.categories}
        if merged := len(names) - len(set(names.values())):
            notes["categories that share their name with another, and so become one class"] = merged
        parts = {category.id: category.keypoints or [] for category in dataset.categories}
        has_masks = self.masks and any(each.segmentation for each in dataset.annotations)
        has_keypoints = any(each.keypoints for each in dataset.annotations)
        folder = self._folder(path, dataset.images)

        def columns(mine: Placed, size: tuple[int, int]) -> Columns:
            areas = [each.area if each.area is not None else abs(each.bbox[2] * each.bbox[3]) for _, each in mine]
            return {
                "image/object/area": areas,
                "image/object/is_crowd": [int(bool(each.iscrowd)) for _, each in mine],
                **(_masks(mine, size, notes) if has_masks else {}),
                **(_keypoints(mine, size, parts) if has_keypoints else {}),
            }

        def annotated(image: _Image) -> Annotated:
            mine, name = objects[str(image.id)], _name(image)
            found = [Object(place, _corners(*each.bbox), each.category_id + shift) for place, each in mine]
            size = image.height, image.width
            return Annotated(folder / name, name, str(image.id), found, size, columns=functools.partial(columns, mine))

        ids = _part_ids(parts)
        keypoints = {id + shift: {ids[name]: name for name in own} for id, own in parts.items()}
        label_map = label_map_text(names, keypoints if has_keypoints else {})
        return self._conversion(map(annotated, dataset.images), len(dataset.images), names, label_map, notes)

    def _folder(self, path: Path, images: list[_Image]) -> Path:
        split, here = path.stem.rpartition("_")[2], path.absolute().parent
        splits = [root / part for root in (here, here.parent) for part in (split, f"images/{split}")]
        return self._image_folder(
            [*splits, *images_near(here)],
            lambda folder: any((folder / _name(image)).is_file() for image in images[:20]),
            path,
        )


def _annotation_file(source: Path) -> Path:
    if source.is_file():
        return source
    found = files_in(source, [".json"], "**/*")
    found = [path for path in found if path.name.startswith("instances")] or found
    if len(found) != 1:
        listed = ", ".join(map(str, found[:6])) or "no JSON file"
        raise feedline.DataError(f"{source} holds {listed}. Name the one annotation file to convert.")
    return found[0]


def _read(path: Path) -> _Dataset:
    adapter = pydantic.TypeAdapter(_Dataset)
    try:
        dataset = adapter.validate_python(json.loads(path.read_bytes()))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        raise feedline.DataError(f"{path} is not in the COCO layout: {place or 'the file'}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise feedline.DataError(f"{path} is not valid JSON in UTF-8: {error}") from None
    if not dataset.images:
        raise feedline.DataError(f"{path} lists no images.")
    if unnamed := [category.id for category in dataset.categories if not category.name.strip()]:
        raise feedline.DataError(f"{path}: the category {unnamed[0]} has an empty name. Give it one.")
    for what, ids in ("image", [e.id for e in dataset.images]), ("category", [e.id for e in dataset.categories]):
        if repeated := [id for id, count in Counter(map(str, ids)).items() if count > 1]:
            raise feedline.DataError(f"{path} has the {what} id {repeated[0]} more than once. Make the ids unique.")
    return dataset


def _by_image(dataset: _Dataset, path: Path) -> dict[str, Placed]:
    objects: dict[str, Placed] = {str(image.id): [] for image in dataset.images}
    categories = {category.id for category in dataset.categories}
    for number, each in enumerate(dataset.annotations):
        place = f"{path}, annotations[{number}]"
        if str(each.image_id) not in objects:
            raise feedline.DataError(f"{place}: its image_id {each.image_id!r} is not among `images`.")
        if each.category_id not in categories:
            raise feedline.DataError(f"{place}: its category_id {each.category_id} is not among `categories`.")
        objects[str(each.image_id)].append((place, each))
    return objects


def _name(image: _Image) -> str:
    return image.file_name.replace("\\", "/")


def _corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def _masks(objects: Placed, size: tuple[int, int], notes: Counter[str]) -> Columns:
    masks = [mask_png(each.segmentation, size, place) for place, each in objects]
    notes.update("objects with an empty mask, which gets weight 0" for _, filled in masks if not filled)
    return {
        "image/object/mask": [png for png, _ in masks],
        "image/object/mask/weight": [float(filled) for _, filled in masks],
    }


def _part_ids(parts: dict[int, list[str]]) -> dict[str, int]:
    """One numbering for the keypoints of all categories."""
    return {name: id for id, name in enumerate(dict.fromkeys(name for own in parts.values() for name in own))}


def _keypoints(objects: Placed, size: tuple[int, int], parts: dict[int, list[str]]) -> Columns:
    ids = _part_ids(parts)
    points = np.zeros((len(objects), len(ids), 3))
    for row, (place, each) in zip(points, objects, strict=True):
        if each.keypoints:
            own = parts[each.category_id]
            if len(each.keypoints) != 3 * len(set(own)) or len(set(own)) != len(own):
                raise feedline.DataError(
                    f"{place}: it has {len(each.keypoints)} keypoint values, but its category names "
                    f"{len(set(own))} different keypoints. Give x, y and visibility for each."
                )
            row[[ids[name] for name in own]] = np.reshape(each.keypoints, (-1, 3))
    return {
        "image/object/keypoint/x": list(points[..., 0] / size[1]),
        "image/object/keypoint/y": list(points[..., 1] / size[0]),
        "image/object/keypoint/visibility": list(points[..., 2].astype(int)),
        "image/object/keypoint/num": list((points[..., 2] > 0).sum(1)),
    }

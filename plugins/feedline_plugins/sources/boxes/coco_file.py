"""Finding and checking COCO annotation files."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pydantic

import feedline
from feedline_plugins.sources.importing.files import files_under
from feedline_plugins.sources.importing.splits import SPLITS, split_of_folder, usual_name

_GLIMPSED = 2**17  # bytes at each end of a file, whose keys may come in any order
_LISTS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_KEYS = re.compile(rb'"(file_name|coco_url|category_id)"\s*:')
_EMPTY_AS_NONE = pydantic.BeforeValidator(lambda value: value or None)
_NONE_AS_EMPTY = pydantic.BeforeValidator(lambda value: value or [])


@dataclass(frozen=True, slots=True)
class Image:
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    height: int | None = None
    width: int | None = None

    @property
    def name(self) -> str:
        """LVIS gives only an address, which ends in the folder and the file."""
        return (self.file_name or "/".join((self.coco_url or "").split("/")[-2:])).replace("\\", "/")


@dataclass(frozen=True, slots=True)
class Category:
    id: pydantic.NonNegativeInt
    name: str
    keypoints: list[str] | None = None


@dataclass(frozen=True, slots=True)
class Attributes:
    rotation: Annotated[pydantic.FiniteFloat | None, _EMPTY_AS_NONE] = None


@dataclass(frozen=True, slots=True)
class Annotation:
    image_id: int | str
    category_id: int | None = None
    bbox: Annotated[tuple[float, float, float, float] | None, _EMPTY_AS_NONE] = None
    area: float | None = None
    iscrowd: bool | None = None
    segmentation: Any = None
    keypoints: list[float] | None = None
    attributes: Annotated[Attributes | None, pydantic.BeforeValidator(lambda v: v if isinstance(v, dict) else None)] = (
        None
    )

    @property
    def rotation(self) -> float:
        """CVAT's turn of a rectangle. The box of any other shape is upright already."""
        return (self.attributes and not self.segmentation and self.attributes.rotation) or 0.0


@dataclass(frozen=True)
class Dataset:
    images: list[Image]
    categories: Annotated[tuple[Category, ...], _NONE_AS_EMPTY] = ()
    annotations: Annotated[tuple[Annotation, ...], _NONE_AS_EMPTY] = ()


def is_coco(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_GLIMPSED)
        file.seek(max(os.path.getsize(path) - _GLIMPSED, file.tell()))
        text = (start + file.read()).replace(b"\0", b"")  # JSON may be UTF-16
        return bool(_LISTS.search(text) and _KEYS.search(text))
    return False


def annotation_files(source: Path) -> dict[str, Path]:
    """The file of each split, or under "" the only one."""
    if source.is_file():
        return {"": source}
    found = files_under(source, [".json"])
    found = list(filter(is_coco, found)) or found
    found = [path for path in found if path.name.startswith("instances")] or found
    splits = {_split_of(path.relative_to(source)): path for path in found}
    if not found or len(splits) < len(found) or ("" in splits and len(found) > 1):
        listed = ", ".join(map(str, found[:6])) or "no JSON file"
        raise feedline.DataError(f"{source} holds {listed}. Name the one annotation file to read.")
    return {name: splits[name] for name in (*SPLITS, "") if name in splits}


def read_dataset(path: Path, annotations: bool = True) -> Dataset:
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            _refuse_near_misses(content, path)
            content |= {} if annotations else {"annotations": None}
        config = pydantic.ConfigDict(coerce_numbers_to_str=True)
        (dataset,) = pydantic.TypeAdapter(list[Dataset], config=config).validate_python([content])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"][1:]).lstrip(".")
        raise feedline.DataError(f"{path} is not in the COCO layout: {place or 'the file'}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise feedline.DataError(f"{path} is not valid JSON in UTF-8: {error}") from None
    if not dataset.images:
        raise feedline.DataError(f"{path} lists no images.")
    if nameless := [image.id for image in dataset.images if not image.name]:
        raise feedline.DataError(f"{path}: the image {nameless[0]} has no `file_name`. Give it one.")
    if unnamed := [category.id for category in dataset.categories if not category.name.strip()]:
        raise feedline.DataError(f"{path}: the category {unnamed[0]} has an empty name. Give it one.")
    for what, ids in ("image", [e.id for e in dataset.images]), ("category", [e.id for e in dataset.categories]):
        if repeated := [id for id, count in Counter(map(str, ids)).items() if count > 1]:
            raise feedline.DataError(f"{path} has the {what} id {repeated[0]} more than once. Make the ids unique.")
    return dataset


def _refuse_near_misses(content: dict[str, Any], path: Path) -> None:
    """Labels under a misspelt key would pass for a file without any."""
    if "annotations" not in content and (near := [key for key in content if "annot" in key.lower()]):
        raise feedline.DataError(f"{path} has the key {near[0]!r}, but COCO's is `annotations`. Rename it.")


def _split_of(path: Path) -> str:
    """By the words of the file's name, or else by its folders."""
    stated = (*map(usual_name, re.findall("[a-z]+", path.stem.lower())), *map(split_of_folder, path.parts[:-1]))
    return next(filter(None, stated), "")

"""Finding and checking COCO annotation files."""

from __future__ import annotations

import json
import os
import re
import types
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

import feedline
from feedline_plugins.sources.boxes.detection import _DetectionImporter
from feedline_plugins.sources.importing.files import files_under, images_near, normal, tails
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.splits import SPLITS, split_of_folder, usual_name

_GLIMPSED = 2**17  # bytes at each end of a file, whose keys may come in any order
_LISTS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_KEYS = re.compile(rb'"(file_name|coco_url|category_id)"\s*:')
_EMPTY_AS_NONE = pydantic.BeforeValidator(lambda value: value or None)
_ONLY_OBJECTS = pydantic.BeforeValidator(lambda value: value if isinstance(value, dict) else None)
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
    isthing: Any = True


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
    attributes: Annotated[Attributes | None, _ONLY_OBJECTS] = None

    @property
    def rotation(self) -> float:
        """CVAT's turn of a rectangle. The box of any other shape is upright already."""
        return (self.attributes and not self.segmentation and self.attributes.rotation) or 0.0


@dataclass(frozen=True)
class Dataset:
    images: list[Image]
    categories: Annotated[tuple[Category, ...], _NONE_AS_EMPTY] = ()
    annotations: Annotated[tuple[Annotation, ...], _NONE_AS_EMPTY] = ()


@dataclass(frozen=True, slots=True)
class Segment:
    id: pydantic.PositiveInt
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None


@dataclass(frozen=True, slots=True)
class PanopticAnnotation:
    image_id: int | str
    file_name: str
    segments_info: list[Segment]


@dataclass(frozen=True)
class Panoptic:
    images: list[Image]
    categories: tuple[Category, ...]
    annotations: Annotated[tuple[PanopticAnnotation, ...], _NONE_AS_EMPTY] = ()


Content = TypeVar("Content", Dataset, Panoptic)


def is_coco(path: Path) -> bool:
    return bool(_LISTS.search(text := _ends(path)) and _KEYS.search(text))


def is_panoptic(path: Path) -> bool:
    return b'"segments_info"' in _ends(path)


def _ends(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_GLIMPSED)
        file.seek(max(os.path.getsize(path) - _GLIMPSED, file.tell()))
        return (start + file.read()).replace(b"\0", b"")  # JSON may be UTF-16
    return b""


def annotation_files(source: Path, fits: Callable[[Path], bool] = is_coco) -> dict[str, Path]:
    """The file of each split, or under "" the only one."""
    if source.is_file():
        return {"": source}
    found = files_under(source, [".json"])
    found = list(filter(fits, found)) or found
    found = [path for path in found if path.name.startswith("instances")] or found
    splits = {_split_of(path.relative_to(source)): path for path in found}
    if not found or len(splits) < len(found) or ("" in splits and len(found) > 1):
        listed = ", ".join(map(str, found[:6])) or "no JSON file"
        raise feedline.DataError(f"{source} holds {listed}. Name the one annotation file to read.")
    return {name: splits[name] for name in (*SPLITS, "") if name in splits}


def read_dataset(path: Path, kind: type[Content], annotations: bool = True) -> Content:
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            _refuse_near_misses(content, path)
            content |= {} if annotations else {"annotations": None}
        config = pydantic.ConfigDict(coerce_numbers_to_str=True)
        listed: Any = types.GenericAlias(list, kind)  # a config goes only with a type that has none of its own
        (dataset,) = pydantic.TypeAdapter(listed, config=config).validate_python([content])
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


def image_files(
    importer: _DetectionImporter, path: Path, images: Sequence[Image], ledger: Ledger
) -> tuple[Path, list[str]]:
    """The images' folder and their names in it. A name may be a path on the labelling tool's machine."""
    words, here = path.stem.split("_"), normal(path).parent
    splits = [root / part for root in (here, here.parent) for part in (words[-1], f"images/{words[-1]}")]
    candidates = [importer.images] if importer.images else [*splits, *images_near(here)]
    probes = [*images[:: max(len(images) // 20, 1)], *images[:20]]
    for ends in slice(1), slice(1, None):
        for folder in candidates:
            if any((folder / end).is_file() for image in probes for end in tails(image.name)[ends]):
                return folder, _names_in(folder, [image.name for image in images], path, ledger)
    raise importer._no_images(path)


def _end_in(folder: Path, name: str) -> str:
    return next((end for end in tails(name) if (folder / end).is_file()), name)


def _names_in(folder: Path, stated: list[str], path: Path, ledger: Ledger) -> list[str]:
    found = [name if os.path.isfile(f"{folder}/{name}") else _end_in(folder, name) for name in stated]
    owners: dict[str, str] = {}
    for name, end in zip(stated, found, strict=True):
        if owners.setdefault(end, name) != name:
            raise feedline.DataError(
                f"{path}: both {owners[end]!r} and {name!r} would be {folder / end}. "
                f"Give their folder with {option('images')}."
            )
        if name != end:
            ledger.notes["images found by the end of their stated path"] += 1
    ledger.depend(folder)
    return found


def _refuse_near_misses(content: dict[str, Any], path: Path) -> None:
    """Labels under a misspelt key would pass for a file without any."""
    if "annotations" not in content and (near := [key for key in content if "annot" in key.lower()]):
        raise feedline.DataError(f"{path} has the key {near[0]!r}, but COCO's is `annotations`. Rename it.")


def _split_of(path: Path) -> str:
    """By the words of the file's name, or else by its folders."""
    stated = (*map(usual_name, re.findall("[a-z]+", path.stem.lower())), *map(split_of_folder, path.parts[:-1]))
    return next(filter(None, stated), "")

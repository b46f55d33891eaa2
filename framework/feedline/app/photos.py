"""The pictures that `feedline predict` is given: loose image files, or the records of a dataset."""

from __future__ import annotations

import glob
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from feedline.config.settings import Settings
from feedline.data.finding.recognition import named_reader
from feedline.data.opening import find_splits, open_index
from feedline.data.schema.inference import Layout
from feedline.data.schema.stored_keys import Values, values_of
from feedline.data.storage.index import Index
from feedline.errors import DataError, RecordError
from feedline.plugin.kinds import Format

log = logging.getLogger("feedline")


class Photo(NamedTuple):
    name: str  # a relative path that no other has
    id: int | str
    file: Path | bytes
    place: str  # for messages
    layout: Layout  # of its dataset


def photos(patterns: Sequence[str], drawn: Path, settings: Settings, suffixes: Sequence[str]) -> Iterator[Photo]:
    """`drawn` is the folder of earlier pictures, which are no input. `settings` say how a dataset is read."""
    if not patterns:
        raise DataError("no images are given.")
    matches = {pattern: _matches(os.path.expanduser(pattern)) for pattern in patterns}
    loose = {
        pattern: [each for path in paths for each in _images_in(path, drawn, suffixes)]
        for pattern, paths in matches.items()
    }
    named = [path for paths in matches.values() for path in paths]
    if not (all(loose.values()) and all(path.is_file() and path.suffix.lower() in suffixes for path in named)):
        has_images = all(loose.values()) and all(path.is_dir() or path.suffix.lower() in suffixes for path in named)
        if (index := _dataset(patterns, settings, has_images)) is not None:
            return _records(index, settings)
    for pattern in (pattern for pattern, paths in loose.items() if not paths):
        problem = f"{pattern} is no image, and holds neither images nor a dataset."
        raise DataError(f"{problem} Folders are searched for {', '.join(suffixes)}.")
    paths = {Path(os.path.abspath(path)): None for own in loose.values() for path in own}
    root = os.path.commonpath([path.parent for path in paths])
    return (Photo(path.relative_to(root).as_posix(), _number(path.stem), path, str(path), {}) for path in paths)


def _matches(pattern: str) -> list[Path]:
    return list(map(Path, [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))))


def _images_in(path: Path, drawn: Path, suffixes: Sequence[str]) -> list[Path]:
    def is_image(file: Path) -> bool:
        hidden = any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
        drawn_before = file.resolve().is_relative_to(drawn.resolve())
        return file.suffix.lower() in suffixes and file.is_file() and not (hidden or drawn_before)

    return list(filter(is_image, sorted(path.rglob("*")))) if path.is_dir() else [path]


def _dataset(patterns: Sequence[str], settings: Settings, has_images: bool) -> Index | None:
    """A folder that `has_images` stands for all of those, unless its labels give them ids."""
    try:
        splits = find_splits(patterns, named_reader(settings.data.source), Format())
    except DataError:
        if settings.data.source:
            raise
        return None
    if settings.data.source or not has_images:
        return open_index(splits, settings)
    if next(iter(splits.values()))[0].precedence < 0:  # such a source reads no label files
        return None
    try:
        index = open_index(splits, settings)
    except DataError as error:
        log.warning(f"The images are named by their files, since their labels cannot be read: {error}")
        return None
    return index if "image_id" in index.source.layout() else None


def _records(index: Index, settings: Settings) -> Iterator[Photo]:
    fields, names = index.schema.fields, set[str]()
    fields = {**fields, "image": fields["video"]} if "video" in fields else fields
    if "image" not in fields:
        raise DataError(f"{index.files[0].name} has no key that alone holds images. `feedline inspect` lists its keys.")
    for record in range(len(index)):
        try:
            values = (values_of(index.read(record)) or [Values()])[0]
            own: dict[str, Any] = {name: each for name in fields for each in values[str(fields[name].get("key"))][:1]}
            if others := [each for key in fields["image"].get("other_keys", ()) for each in values[key]]:
                own.setdefault("image", others[0])
            if not isinstance(own.get("image"), bytes):
                raise index.fault(record, "it holds no image.", fields["image"]["key"])
        except RecordError as fault:
            if settings.on_bad_record == "error":
                raise
            log.warning(f"Skipping {fault}")
            continue
        id, name, source_id = (_text(own.get(name, "")) for name in ("image_id", "filename", "source_id"))
        parts = PurePosixPath((name or source_id or id).replace("\\", "/").replace("\0", "")).parts
        name = "/".join(part for part in parts if part.strip("./")) or str(record)
        names.add(name := f"{name}.{record}" if name in names else name)
        layout = index.files[index.file_of(record)].source.layout()
        id = id or PurePosixPath(name).stem
        numbers, place = layout.get("image_id", {}).get("numbers", True), "{}, record {}".format(*index.locate(record))
        yield Photo(name, _number(id) if numbers else id, own["image"], place, layout)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _number(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text

"""From the grey levels, palette indices or colours in mask files to class ids."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import feedline
from feedline_plugins.formats.deeplab import IGNORE, MAP_KEY
from feedline_plugins.sources.class_maps.colors import ClassTable, color_text
from feedline_plugins.sources.importing.ledger import option
from feedline_plugins.sources.importing.pictures import opened

_GREY = 0x010101  # a grey level times this is its packed RGB colour
_VOC_BORDER = 0xE0E0C0
_MOST_VALUES = 4096


@dataclass(frozen=True)
class MaskFile:
    path: Path
    size: tuple[int, int]
    mode: str  # `grey`, `palette` or `rgb`
    colors: Mapping[int, int]  # of each stored value that occurs
    plain: bool  # a PNG that formats can read as it is
    indexed: bool  # it has a palette of colours, not one of grey levels

    @staticmethod
    def read(path: Path) -> MaskFile:
        with opened(path) as image:
            if image.format in ("JPEG", "MPO"):
                raise feedline.DataError(
                    f"{path} is a JPEG, which changes ids. Save masks as PNG, or for two classes pass "
                    f"{option('threshold', '128')}."
                )
            plain = image.format == "PNG" and image.mode in ("L", "P")
            mode, stored = _stored(image)
            palette = bytes(image.getpalette() or ()).ljust(768, b"\0") if mode == "palette" else b""
        small = stored.dtype == np.uint8
        values = np.flatnonzero(cv2.calcHist([stored], [0], None, [256], [0, 256])) if small else _distinct(stored)
        if len(values) > _MOST_VALUES:
            raise feedline.DataError(f"{path} has {len(values)} colours, so it is no class map. Was it smoothed?")
        colors = {
            value: int.from_bytes(palette[3 * value :][:3]) if palette else value * (_GREY if mode == "grey" else 1)
            for value in values.tolist()
        }
        indexed = not palette[::3] == palette[1::3] == palette[2::3]
        return MaskFile(path, (stored.shape[0], stored.shape[1]), mode, colors, plain, indexed)

    @property
    def grey(self) -> bool:
        return self.mode == "grey" or all(color == (color & 255) * _GREY for color in self.colors.values())

    def features(self, ids: Mapping[int, int]) -> dict[str, Path]:
        """The file, under a key that tells `load_map` the id of each stored value."""
        unchanged = self.plain and all(value == id for value, id in ids.items())
        return {MAP_KEY if unchanged else f"{MAP_KEY} {json.dumps(sorted(ids.items()))}": self.path}


@dataclass(frozen=True)
class Coding:
    """What the values of one dataset's masks mean."""

    classes: ClassTable
    count: int
    levels: Mapping[int, int] | None = None  # the id of each grey level, where that is not the level itself
    note: str = ""

    @staticmethod
    def of(classes: ClassTable, masks: Iterable[MaskFile], refuses_smoothed: bool) -> Coding:
        """`masks` are those of all splits, so that these agree. They are not read if the classes say enough."""
        count = len(classes.names)
        if classes.colors:
            return Coding(classes, count)
        if classes.levels:
            ids = (
                dict.fromkeys(range(IGNORE), -1) | {0: IGNORE} | {level: id for id, level in enumerate(classes.levels)}
            )
            note = "" if 0 in classes.levels else "masks whose 0 is no class, and is ignored"
            return Coding(classes, count, ids, note)
        masks = list(masks)
        if any(mask.mode == "rgb" and not mask.grey for mask in masks) or _palettes_differ(masks):
            return Coding._by_sorted_colors(classes, masks)
        found = {level for mask in masks for level in _levels(mask).values()}
        if 255 in found and found <= {0, 255} and count < 3:
            return Coding(classes, 2, {255: 1}, "masks of 0 and 255 alone, whose 255 is read as class 1")
        if refuses_smoothed and count < 3 and {0, 255} < found:
            _refuse_smoothed(masks)
        return Coding(classes, count or max((level for level in found if level < IGNORE), default=0) + 1)

    def ids(self, mask: MaskFile) -> dict[int, int]:
        """The id of each value that the file stores."""
        known = {_VOC_BORDER: IGNORE} | {color: id for id, color in enumerate(self.classes.colors)}
        unknown = [color for color in mask.colors.values() if color not in known]
        if self.classes.colors and not unknown and (mask.mode != "grey" or max(mask.colors) >= self.count):
            return {value: known[color] for value, color in mask.colors.items()}
        if self.classes.colors and (mask.indexed or not mask.grey):
            raise feedline.DataError(
                f"{mask.path} has the colour {color_text(unknown[0])}, which no class has. "
                "Add it to the list of classes, or save the mask without smoothing."
            )
        ids = {value: (self.levels or {}).get(level, level) for value, level in _levels(mask).items()}
        if beyond := [_levels(mask)[value] for value, id in ids.items() if id != IGNORE and not 0 <= id < self.count]:
            raise feedline.DataError(
                f"{mask.path} holds the id {beyond[0]}, but the classes are 0 to {self.count - 1}, and {IGNORE} is "
                "ignored. Fix the mask or the list of classes."
            )
        return ids

    @staticmethod
    def _by_sorted_colors(classes: ClassTable, masks: list[MaskFile]) -> Coding:
        colors = sorted({color for mask in masks for color in mask.colors.values()} - {_VOC_BORDER})
        if classes.names or len(colors) > IGNORE:
            cause = "the list of classes has none" if classes.names else "they may have been smoothed"
            raise feedline.DataError(
                f"the masks, such as {masks[0].path}, have {len(colors)} colours, but {cause}. "
                f"Give the colour of each class with {option('names')}."
            )
        named = ClassTable(list(map(color_text, colors)), colors)
        return Coding(
            named, len(colors), note="masks without a list of their colours, whose ids follow the sorted colours"
        )


def load_map(key: str, path: Path, threshold: int | None = None) -> dict[str, bytes]:
    """A PNG of the ids."""
    if key == MAP_KEY and threshold is None:
        return {key: path.read_bytes()}
    with opened(path) as image:
        stored: Any = _stored(image)[1] if threshold is None else np.asarray(image.convert("L")) >= threshold
    if threshold is None:
        values, ids = np.transpose(json.loads(key.removeprefix(MAP_KEY)))
        if stored.dtype == np.uint8:
            stored = cv2.LUT(stored, np.bincount(values, ids, 256).astype(np.uint8))
        else:
            stored = ids.take(np.searchsorted(values, stored), mode="clip")
    return {MAP_KEY: cv2.imencode(".png", stored.astype(np.uint8))[1].tobytes()}


def _refuse_smoothed(masks: list[MaskFile]) -> None:
    """Resizing a mask of 0 and 255 leaves other levels along the edges. A class has an area of its own somewhere."""
    grey = [mask for mask in masks if not mask.indexed and set(_levels(mask).values()) - {0, 255}][:8]
    for mask in grey:
        with opened(mask.path) as image:
            levels, square = np.asarray(image.convert("L")), np.ones((5, 5), np.uint8)
        inner = levels[cv2.erode(levels, square) == cv2.dilate(levels, square)]
        if ((inner > 0) & (inner < 255)).any():
            return
    if grey and max(level for mask in grey for level in _levels(mask).values() if level < 255) >= 64:
        raise feedline.DataError(
            f"masks such as {grey[0].path} are black and white, with grey only along their edges. For two classes, "
            f"pass {option('threshold', '128')}. If each level is a class, list them with {option('names')}."
        )


def _stored(image: Any) -> tuple[str, np.ndarray]:
    """The mode, and one number for each pixel. What is wholly transparent counts as black."""
    if image.mode == "F":
        raise ValueError("it holds floats, not class ids")
    if image.mode in ("L", "P", "1") or image.mode.startswith("I"):
        return "palette" if image.mode == "P" else "grey", np.asarray(
            image.convert("L") if image.mode == "1" else image
        )
    pixels = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
    return "rgb", np.where(pixels & 255, pixels >> 8, 0)


def _distinct(stored: np.ndarray) -> np.ndarray:
    """Sorting only the first value of each run is many times faster."""
    flat = stored.ravel()
    return np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]])


def _levels(mask: MaskFile) -> dict[int, int]:
    """For each stored value, its grey level, or its index in a palette of colours."""
    by_color = mask.mode != "grey" and not mask.indexed
    return {value: color & 255 if by_color else value for value, color in mask.colors.items()}


def _palettes_differ(masks: Iterable[MaskFile]) -> bool:
    """Programs that shrink PNG files give each its own palette, whose indices then mean nothing."""
    entries = {entry for mask in masks if mask.indexed for entry in mask.colors.items()}
    return len(entries) > len(dict(entries))

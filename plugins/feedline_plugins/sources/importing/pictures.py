"""Image files: what their headers say, and their bytes for a record."""

from __future__ import annotations

import functools
import io
import math
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf

import feedline
from feedline_plugins.sources.importing.ledger import Ledger, _Importer, option

KEY = "image/encoded"
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM", "AVIF")
_CONVERTED = ("tiff", "ppm", "avif")
_ORIENTATION = 0x112
_JPEG_START = 8192  # bytes, which hold the tables and the usual colour profile
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_PLAIN_MARKERS = {*_FRAMES, 0xC4, 0xDB, 0xDD, 0xE0, 0xE2, 0xEE, 0xFE}  # tables, JFIF, profiles, comments
_T = PIL.Image.Transpose
_UPRIGHT = dict(
    enumerate(
        [
            _T.FLIP_LEFT_RIGHT,
            _T.ROTATE_180,
            _T.FLIP_TOP_BOTTOM,
            _T.TRANSPOSE,
            _T.ROTATE_270,
            _T.TRANSVERSE,
            _T.ROTATE_90,
        ],
        2,
    )
)
_UNDONE_BY = {6: 8, 8: 6}  # every other orientation undoes itself


class Picture(NamedTuple):
    """Formats decode no TIFF, PNM or AVIF, so each becomes a PNG.

    So does any file to be turned, but a JPEG, which would grow.
    """

    path: Path
    stored_format: str
    stored_size: tuple[int, int]  # (height, width)
    orientation: int  # the EXIF tag: 1 is upright, and from 5 on height and width change places
    upright: bool  # whether the tag is applied

    @staticmethod
    def read(path: Path, ledger: Ledger, exif: str = "apply", stated_size: Any = None) -> Picture:
        """Reads only the header. `stated_size` is the (height, width) that the labels give."""
        if size := _plain_jpeg_size(ledger.use(path)):
            return Picture(path, "jpeg", size, 1, exif == "apply")
        with opened(ledger.small(path)) as image:
            kind, tag = str(image.format).replace("MPO", "JPEG").lower(), _orientation(image)
            size = (image.tag_v2[257], image.tag_v2[256]) if kind == "tiff" else (image.height, image.width)
            if image.mode == "F" or (image.mode == "I" and kind == "tiff"):
                raise feedline.DataError(f"{path} holds floats or signed numbers, not an image of 8 or 16 bits.")
            if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
                ledger.notes["images with transparency, which only `pixels.background` heeds"] += 1
            if _is_deep(image):
                ledger.notes["images of 16 bits, which become 8 as `pixels.bits` says"] += 1
            if kind == "tiff":
                ledger.notes["TIFF images, whose first page is read as a PNG"] += 1
        earlier = ledger.earlier_rules and kind != "jpeg"  # then, only a JPEG's tag needed a decision
        passed_over = earlier and tag >= 5 and stated_size == size != size[::-1]
        upright = exif == "apply" and not passed_over
        if tag != 1:
            ledger.notes[f"images with an EXIF orientation, {'turned upright' if upright else 'read as stored'}"] += 1
            if kind == "jpeg" or (exif == "ignore" and kind != "tiff" and not earlier):
                ledger.need(f"pixels.exif={exif}")
        return Picture(path, kind, size, tag, upright)

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) that labels refer to."""
        return self.stored_size[::-1] if self.upright and self.orientation >= 5 else self.stored_size

    @property
    def remedy(self) -> str:
        """For labels that were made for another size."""
        if self.orientation < 5:
            return "Was the image resized after it was labelled?"
        return f"Try {option('exif', 'ignore' if self.upright else 'apply')}."

    @property
    def features(self) -> dict[str, Any]:
        """The file, under a key that tells `load_picture` how to read it, and its format."""
        turned = self.upright and self.orientation != 1 and self.stored_format != "jpeg"
        if turned or self.stored_format in _CONVERTED:
            return {f"{KEY} {'upright' if turned else 'stored'}": self.path, "image/format": "png"}
        return {KEY: self.path, "image/format": self.stored_format}


@dataclass(frozen=True, kw_only=True)
class _PictureImporter(_Importer):
    """Its records name image files."""

    def picture_in(self, key: str, labels: bytes) -> tuple[str, tuple[int, int]] | None:
        """The key and the (height, width) of the picture that a file becomes, if the record's labels state them."""
        if not key.startswith(KEY):
            return None
        features = tf.train.Example.FromString(labels).features.feature
        sides = [*features["image/height"].int64_list.value, *features["image/width"].int64_list.value]
        return (KEY, (sides[0], sides[1])) if len(sides) == 2 else None

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_picture(key, path)


def load_picture(key: str, path: Path) -> dict[str, bytes]:
    if key == KEY:
        return {KEY: path.read_bytes()}
    with opened(path) as image:
        tag, wanted = _orientation(image), key.endswith("upright")
        if image.format == "TIFF":  # Pillow turns these as it loads them
            tag = 1 if wanted else _UNDONE_BY.get(tag, tag)
        if _is_deep(image) and image.mode in ("RGB", "RGBA"):
            return {KEY: _deep_colors(path, tag)}
        image.load()
        pixels = image.transpose(_UPRIGHT[tag]) if tag != 1 else image
        if pixels.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"):
            pixels = pixels.convert("I;16" if pixels.mode == "I" else "RGB")
        pixels.save(file := io.BytesIO(), "PNG", compress_level=1, exif=b"")
    return {KEY: file.getvalue()}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with PIL.Image.open(path, formats=_formats()) as image:
            yield image
    except PIL.UnidentifiedImageError:
        problem = "is no JPEG, PNG, GIF, BMP, WebP, TIFF, PNM or AVIF image, or is cut off. Convert or remove it."
        raise feedline.DataError(f"{path} {problem}") from None
    except FileNotFoundError:
        raise feedline.DataError(f"the image {path} is missing. Add it, or remove it from the labels.") from None
    except PIL.Image.DecompressionBombError:
        raise feedline.DataError(
            f"the image {path} is too large. Read it in place, and raise `limits.pixels`."
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise feedline.DataError(f"the image {path} cannot be read: {error}.") from None


def _plain_jpeg_size(path: Path) -> tuple[int, int] | None:
    """The (height, width) of an ordinary JPEG without EXIF tags, in a tenth of the time that Pillow takes."""
    try:
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            start = os.read(file, _JPEG_START)
        finally:
            os.close(file)
        at, size = 2 if start.startswith(b"\xff\xd8") else len(start), None
        while (marker := start[at + 1]) != _SCAN:
            if start[at] != 0xFF or marker not in _PLAIN_MARKERS:
                return None
            if marker in _FRAMES:
                bits, height, width, channels = struct.unpack_from(">BHHB", start, at + 4)
                small = 0 < height * width <= (PIL.Image.MAX_IMAGE_PIXELS or math.inf)
                size = (height, width) if bits == 8 and channels in (1, 3) and small else None
            at += 2 + (start[at + 2] << 8 | start[at + 3])
        return size
    except (OSError, ValueError, IndexError, struct.error):
        return None


def looks_like_mask(path: Path) -> bool:
    """Whether it has 256 colours at most, and nearly every pixel equals its neighbour."""
    with suppress(feedline.DataError), opened(path) as image:
        pixels = np.atleast_3d(np.asarray(image))
        return bool(image.convert("RGB").getcolors(256) and (pixels[:, 1:] == pixels[:, :-1]).all(-1).mean() > 0.8)
    return False


@functools.cache
def _formats() -> list[str]:
    """Not every Pillow reads AVIF."""
    return [name for name in _FORMATS if name in PIL.Image.registered_extensions().values()]


def _is_deep(image: Any) -> bool:
    return image.format != "BMP" and any(";16" in str(tile[3]) for tile in image.tile[:1])


def _deep_colors(path: Path, tag: int) -> bytes:
    """As a PNG of 16 bits. Pillow would keep only the upper 8 of each colour."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is cut off or damaged")
    if tag != 1:
        bands = (PIL.Image.fromarray(band).transpose(_UPRIGHT[tag]) for band in cv2.split(pixels))
        pixels = np.dstack(list(map(np.asarray, bands)))
    return cv2.imencode(".png", pixels)[1].tobytes()


def _orientation(image: Any) -> int:
    """`getexif` would decode a whole PNG."""
    tags = image.tag_v2 if image.format == "TIFF" else PIL.Image.Exif()
    if image.format != "TIFF" and image.info.get("exif"):
        try:
            tags.load(image.info["exif"])
        except (SyntaxError, ValueError):  # viewers show a file with damaged tags as it is stored
            return 1
    tag = tags.get(_ORIENTATION, 1)
    return tag if tag in range(1, 9) else 1

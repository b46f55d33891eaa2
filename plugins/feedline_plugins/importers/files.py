"""The files that importers read."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import PIL.Image

import feedline

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif")
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")


@dataclass(frozen=True)
class Picture:
    """An image file as it is on disk, and what its header says."""

    encoded: bytes
    format: str
    size: tuple[int, int]  # (height, width) of the stored pixels
    orientation: int  # the EXIF tag: 1 is upright, and from 5 on height and width change places

    @staticmethod
    def read(path: Path) -> Picture:
        try:
            encoded = path.read_bytes()
            image = PIL.Image.open(io.BytesIO(encoded), formats=_FORMATS)
        except PIL.UnidentifiedImageError:
            raise feedline.DataError(f"{path} is no JPEG, PNG, GIF, BMP or WebP image. Convert or remove it.") from None
        except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
            raise feedline.DataError(f"the image {path} cannot be read: {error}") from None
        kind = str(image.format).replace("MPO", "JPEG").lower()
        tag = image.getexif().get(0x112, 1) if kind == "jpeg" else 1
        return Picture(encoded, kind, (image.height, image.width), tag if tag in range(1, 9) else 1)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise feedline.DataError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def is_hidden(path: Path, folder: Path) -> bool:
    return any(part[0] == "." for part in path.relative_to(folder).parts)


def files_in(folder: Path, suffixes: Collection[str], pattern: str = "*") -> list[Path]:
    """Sorted, in any letter case, and without hidden files and folders."""
    found = (path for path in folder.glob(pattern) if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in found if not is_hidden(path, folder))


def images_by_stem(folder: Path) -> dict[str, list[Path]]:
    images: dict[str, list[Path]] = {}
    for path in files_in(folder, IMAGE_SUFFIXES):
        images.setdefault(path.stem, []).append(path)
    return images


def one_folder_of(files: Iterable[Path], source: Path, what: str) -> list[Path]:
    """The files, which must share a folder: several are usually splits, and must not be merged."""
    files = list(files)
    if direct := [path for path in files if path.parent == source]:
        return direct
    folders = sorted({str(path.parent) for path in files})
    if not folders:
        raise feedline.DataError(f"{source} holds no {what}.")
    if len(folders) > 1:
        raise feedline.DataError(f"{source} has {what} in {', '.join(folders[:5])}. Convert one folder at a time.")
    return files


def images_near(labels: Path) -> list[Path]:
    """The folders where tools put the images that belong to a folder of labels, likeliest first."""
    labels = labels.absolute()
    twins = [
        parent.with_name("images") / labels.relative_to(parent)
        for parent in (labels, *labels.parents)
        if parent.name.lower() in ("labels", "annotations")
    ]
    beside = [root / name for root in (labels, *labels.parents[:2]) for name in ("JPEGImages", "images")]
    return [labels, *twins, *beside, labels.parent]

"""Finding and reading the files of a dataset."""

from __future__ import annotations

import fnmatch
import itertools
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import feedline

PNM_SUFFIXES = (".ppm", ".pgm", ".pbm", ".pnm")
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".gif",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".heic",
    ".avif",
    *PNM_SUFFIXES,
)
_HIDDEN = (".", "__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_GLIMPSED_FOLDERS, _GLIMPSED_ENTRIES, _GLIMPSED_ALIKE, _GLIMPSED_DEPTH = 100, 1000, 12, 4


def read_text(path: Path) -> str:
    try:
        with open(path, "rb", buffering=0) as file:  # a text file object costs more than a small file
            return file.read().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise feedline.DataError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the spaces around them."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def head(path: Path, size: int = 4096) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(size)
    return b""


def entries(folder: Path, limit: int | None = None, suffixes: tuple[str, ...] = ("",)) -> tuple[list[Path], list[Path]]:
    """The visible folders and files directly in a folder, sorted."""
    folders, files = _names(folder, limit)
    return [folder / name for name in folders], [folder / name for name in files if name.lower().endswith(suffixes)]


def named(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """The files in a folder that match patterns such as `*.names`: first those that do exactly, then in any case."""
    with suppress(OSError):
        names = _names(folder, None)[1]
        exact = [name for pattern in patterns for name in names if fnmatch.fnmatchcase(name, pattern)]
        others = [name for pattern in patterns for name in names if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
        return [folder / name for name in dict.fromkeys(exact + others)]
    return []


def walk(root: Path, above: frozenset[str] = frozenset()) -> Iterator[tuple[Path, list[Path]]]:
    """Each visible folder with its files. Links are followed, but not back to a folder above."""
    if (real := os.path.realpath(root)) not in above:
        folders, files = entries(root)
        yield root, files
        for folder in folders:
            yield from walk(folder, above | {real})


def files_under(root: Path, suffixes: Iterable[str]) -> list[Path]:
    return ending((path for _, files in walk(root) for path in files), suffixes)


def ending(files: Iterable[Path], suffixes: Iterable[str]) -> list[Path]:
    """Those with one of the suffixes in any letter case, sorted."""
    endings = tuple(suffixes)
    return sorted((path for path in files if path.name.lower().endswith(endings)), key=lambda path: path.parts)


def glimpse(source: Path) -> list[Path]:
    """A few files of each type from the first folders, at a cost that does not grow with the dataset."""
    found, waiting = [source] if source.is_file() else [], deque([(source, 0)])
    for _ in range(_GLIMPSED_FOLDERS):
        if not waiting:
            break
        folder, depth = waiting.popleft()
        with suppress(OSError):
            folders, files = _names(folder, _GLIMPSED_ENTRIES)
            waiting.extend((folder / name, depth + 1) for name in folders[:_GLIMPSED_ALIKE] if depth < _GLIMPSED_DEPTH)
            alike = Counter[str]()
            for name in files:
                alike[suffix := name.rpartition(".")[2]] += 1
                found += [folder / name] if alike[suffix] <= _GLIMPSED_ALIKE else []
    return found


def tails(stated: str, shortest: int = 1) -> list[str]:
    """A path as another machine wrote it, and then ever shorter ends of it."""
    path = stated.replace("\\", "/")
    parts = PurePosixPath(path).parts
    return [path, *("/".join(parts[start:]) for start in range(1, len(parts) - shortest + 1))]


def shared_start(*paths: Sequence[str]) -> int:
    """How many parts they have in common from their start."""
    return len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def normal(path: Path) -> Path:
    """Absolute and without `..`, so that equal paths compare equal."""
    return path if (text := absolute(path)) == str(path) else Path(text)


def absolute(path: Path | str) -> str:
    """As `os.path.abspath`, which takes ten times as long on a path that is so already."""
    return text if (text := str(path))[:1] == "/" and ".." not in text else os.path.abspath(text)


def name_below(path: Path, folder: Path) -> str:
    """As `relative_to`, which is slow, for a path that is known to lie in the folder."""
    return "/".join(path.parts[len(folder.parts) :])


def common_folder(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath(list({absolute(path).rpartition(os.sep)[0] or os.sep for path in files})))


def images_near(labels: Path) -> list[Path]:
    """The folders where tools put the images that belong to a folder of labels, likeliest first."""
    labels = normal(labels)
    twins = [
        parent.with_name(name) / labels.relative_to(parent)
        for name in ("images", "JPEGImages", "Images")
        for parent in (labels, *labels.parents)
        if parent.name.lower() in ("labels", "annotations", "labeltxt", "annfiles")
    ]
    beside = [root / name for root in (labels, *labels.parents[:2]) for name in ("JPEGImages", "images")]
    return [labels, *twins, *beside, labels.parent]


def _names(folder: Path, limit: int | None) -> tuple[list[str], list[str]]:
    if not folder.is_dir():
        return [], []
    with os.scandir(folder) as listing:
        visible = [each for each in itertools.islice(listing, limit) if not each.name.startswith(_HIDDEN)]
    return sorted(e.name for e in visible if e.is_dir()), sorted(e.name for e in visible if not e.is_dir())

"""Which mask belongs to which image.

A mask's path is its image's with a *marker*: a word in the name of one folder, or at an end of the file's name.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES, ending, entries, glimpse, shared_start
from feedline_plugins.sources.importing.pictures import looks_like_mask
from feedline_plugins.sources.importing.splits import split_in, usual_name

Pairs = dict[Path, list[Path]]
"""Each image with its masks. More than one is a fault."""
Place = tuple[str, ...]
_IMAGES = re.compile(r"(?:(\w+)[_-])?(?:images?|imgs?|img_dir|jpegimages)(?:[_-](\w+))?")
_MASKS = re.compile(r"(?:(\w+)[_-])?(?:masks?|labels?|annotations?|ann_dir|gt|segmentationclass)(?:[_-](\w+))?")
_ENDING = re.compile(r"[_-](mask|label|seg|segmentation|gt|l|manual\d?)$", re.IGNORECASE)
MARKERS = r"masks?|labels?|annot(?:ations?)?|anns?|gts?|ground[ _-]?truths?|segs?|segmentations?|trimaps?|mattes?"
_SPLIT = r"train(?:ing)?|val(?:id|idation)?|test(?:ing)?"
_OWN_SPLIT = re.compile(r"(?<=\d)_(?:training|test)$")  # as in DRIVE, whose masks lack it


@dataclass(frozen=True)
class Pairing:
    images: list[Path]
    masks: list[Path]
    pairs: Pairs

    @staticmethod
    def of(files: list[Path], source: Path, marker: str | None = None) -> Pairing:
        """Folders that are named for images and for masks come first, since others may hold further pictures."""
        usual = _by_usual_folders(files, source)
        if usual.pairs and not marker:
            return usual
        found = _by_marker(files, source, re.escape(marker.strip("_-. /")) if marker else MARKERS)
        return found if found.pairs or marker else usual


def has_masks(source: Path) -> bool:
    """From a few files. A word such as `mask` may name a class too, so the masks must also look like masks."""
    files = ending(glimpse(source), IMAGE_SUFFIXES)
    if (usual := _by_usual_folders(files, source)).images and usual.masks:
        return True
    pairs = Pairing.of(_with_twins(files, source), source).pairs
    return bool(pairs) and all(looks_like_mask(masks[0]) for masks in itertools.islice(pairs.values(), 3))


def place_of(path: Path, source: Path, role: re.Pattern[str] = _IMAGES) -> Place | None:
    """The folders above a file, without the last that is named for its role. None if there is no such folder."""
    parts = path.parts[len(source.parts) : -1]
    for depth in reversed(range(len(parts))):
        match = role.fullmatch(parts[depth].lower())
        if match and all(map(usual_name, words := list(filter(None, match.groups())))):  # as in `train_masks`
            return (*parts[:depth], *words, *parts[depth + 1 :])
    return None


def _by_usual_folders(files: list[Path], source: Path) -> Pairing:
    masks = {path: place for path in files if (place := place_of(path, source, _MASKS)) is not None}
    images = {path: place for path in sorted(set(files) - set(masks)) if (place := place_of(path, source)) is not None}
    pairs = _joined({path: [place] for path, place in images.items()}, masks, lambda stem: _ENDING.sub("", stem))
    return Pairing(list(images), list(masks), pairs)


def _by_marker(files: list[Path], source: Path, marker: str) -> Pairing:
    word = re.compile(rf"(?:^|[\W_]|{_SPLIT})(?:{marker})(?![a-z])", re.IGNORECASE)
    affix = _affix(marker)

    def place(parts: Place, dropped: Callable[[int], object]) -> Place:
        """A folder that is dropped still leaves its split."""
        return tuple(filter(None, (split_in(part) or ("" if dropped(n) else part) for n, part in enumerate(parts))))

    folders = {path: path.parts[len(source.parts) : -1] for path in files}
    # A folder that all files lie in marks none of them.
    shared = shared_start(*set(folders.values()))
    marked = {
        own: [n for n, part in enumerate(own) if n >= shared and word.search(part)] for own in {*folders.values()}
    }
    masks = [path for path in files if marked[folders[path]] or affix.search(path.stem)]
    others = [path for path in files if not (marked[folders[path]] or affix.search(path.stem))]
    images = [path for path in others if place_of(path, source) is not None] or others
    places = {
        own: [place(own, n.__eq__) for n in range(len(own), -1, -1)] for own in {folders[each] for each in images}
    }
    of_masks = {path: place(folders[path], marked[folders[path]].__contains__) for path in masks}
    pairs = _joined({path: places[folders[path]] for path in images}, of_masks, lambda stem: _unmarked(stem, affix))
    return Pairing(images, masks, pairs)


def _affix(marker: str) -> re.Pattern[str]:
    return re.compile(rf"[_.-](?:{marker})(?:_\d)?$|^(?:{marker})[_-]", re.IGNORECASE)


def _unmarked(stem: str, affix: re.Pattern[str]) -> str:
    """An ending such as CamVid's `_L` marks nothing by itself, since it may mean left."""
    return (affix if affix.search(stem) else _ENDING).sub("", stem)


def _joined(images: dict[Path, list[Place]], masks: dict[Path, Place], unmarked: Callable[[str], str]) -> Pairs:
    """An image has the places where its mask may lie, the likeliest first."""
    wanted: dict[tuple[Place, str], list[Path]] = {}
    for image, places in images.items():
        for place in dict.fromkeys(places):
            for stem in {image.stem, _OWN_SPLIT.sub("", image.stem)}:
                wanted.setdefault((place, stem), []).append(image)
    found: Pairs = {}
    for mask, place in masks.items():
        stems = mask.stem, unmarked(mask.stem), Path(mask.stem).stem
        fitting = next((wanted[place, stem] for stem in stems if (place, stem) in wanted), [])
        fitting = [image for image in fitting if images[image][0] == place] or fitting
        if len({images[image][0] for image in fitting}) == 1:  # else it is left out, as a mask without an image
            for image in fitting:
                found.setdefault(image, []).append(mask)
    return {image: found[image] for image in images if image in found}


def _with_twins(files: list[Path], source: Path) -> list[Path]:
    """A few files of a large folder seldom include a mask and its image, so the images of some masks are sought."""
    folders: dict[Path, set[str]] = {}
    for path in files:
        folders.setdefault(path.parent, set()).add(path.suffix)
    affix, word = _affix(MARKERS), re.compile(MARKERS, re.IGNORECASE)
    beside = (path for folder in itertools.islice(folders, 3) for path in entries(folder, 50, IMAGE_SUFFIXES)[1])
    marked = [
        path
        for path in (*files, *beside)
        if affix.search(path.stem) or any(map(word.search, path.parts[len(source.parts) : -1]))
    ]

    def twins(masks: Iterable[Path]) -> Iterator[Path]:
        for mask, (folder, suffixes) in itertools.product(masks, folders.items()):
            stems = {mask.stem, _unmarked(mask.stem, affix)}
            yield from filter(Path.is_file, (folder / f"{stem}{suffix}" for stem in stems for suffix in suffixes))

    few = marked[:: max(len(marked) // 4, 1)]
    return sorted({*few, *twins(few)}, key=lambda path: path.parts)

"""Where a YOLO dataset keeps its settings, images and labels."""

from __future__ import annotations

import glob
import re
from pathlib import Path

import feedline
from feedline_plugins.sources.importing.class_names import YAML_SUFFIXES, read_yaml
from feedline_plugins.sources.importing.files import (
    IMAGE_SUFFIXES,
    ending,
    entries,
    head,
    named,
    normal,
    read_lines,
    tails,
)
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.splits import SPLITS, usual_name

_NAME_FILES = ("data.yaml", "dataset.yaml", "*.names", "classes.txt", "_darknet.labels")
_NOTES = re.compile(r"(classes|train|val|valid|test|trainval|readme|license)(\..*)?", re.IGNORECASE)
_CLASSES = re.compile(rb"""(^|[{,\xbf])\s*["']?(names|nc)["']?\s*:""", re.MULTILINE)
_LABEL = re.compile(rb"(\xef\xbb\xbf)?(\s*#.*\n)*\s*\d+(\.0*)?([ \t]+[-+.\d][-+.\deE]*){4}(?![^\n#]*[a-df-zA-DF-Z])")


def is_dataset_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES and bool(_CLASSES.search(head(path, 2**16)))


def starts_with_label(path: Path) -> bool:
    return bool(_LABEL.match(head(path, 1024)))


def may_be_label(path: Path) -> bool:
    """Lists of images and classes, and notes, are text files too. But a photo may have such a name."""
    return not _NOTES.fullmatch(path.stem) or starts_with_label(path) or not head(path).strip()


def yaml_in(folder: Path) -> Path | None:
    """The dataset's YAML file, whatever its name."""
    if usual := named(folder, _NAME_FILES[:2]):
        return usual[0]
    found = list(filter(is_dataset_yaml, ending(entries(folder, 1000)[1], YAML_SUFFIXES)))
    if len(found) > 1:
        raise feedline.DataError(f"both {found[0]} and {found[1]} describe a dataset. Name one of them as the source.")
    return found[0] if found else None


def names_near(labels: Path, source: Path) -> Path:
    labels, source = normal(labels), normal(source)
    folders = list(dict.fromkeys([labels, *labels.parents[:2], source]))
    places: list[tuple[Path, tuple[str, ...]]] = [(folder, _NAME_FILES) for folder in folders]
    places.append((source.parent, (f"{glob.escape(source.name)}.yaml",)))  # coco128.yaml beside coco128/
    usual = (path for place in places for path in named(*place))
    if found := next(usual, None) or next(filter(None, map(yaml_in, folders)), None):
        return found
    problem = f"there is no {', '.join(_NAME_FILES)} near {labels}."
    raise feedline.DataError(f"{problem} Give the classes with {option('names')}.")


def stated_splits(config: Path) -> dict[str, list[Path]]:
    """The folders, lists and images of each split. They need not exist."""
    content, here = read_yaml(config), normal(config).parent
    stated = str(content.get("path") or ".").replace("\\", "/")
    # `path` is often that of another machine, or starts from a folder in Ultralytics' own settings.
    roots = [*(here / end for end in tails(stated)), here]
    splits = {}
    for key, value in content.items():
        places = value if isinstance(value, list) else [] if value in ("", "null", "~", "None") else [value]
        if usual_name(key) and places:
            if not all(isinstance(place, str) for place in places):
                raise feedline.DataError(f"{config}: `{key}` must be a path or a list of paths.")
            splits[usual_name(key)] = [_located(place, roots) for place in places]
    return {name: splits[name] for name in SPLITS if name in splits}


def images_of(places: list[Path], config: Path, ledger: Ledger) -> list[Path]:
    """Those in folders at any depth, those that text files list, and those that are named directly."""
    images = []
    for place in places:
        if place.is_dir():
            images += ending(ledger.under(place), IMAGE_SUFFIXES)
        elif place.suffix.lower() in IMAGE_SUFFIXES:
            images.append(place)
        else:
            roots = [place.parent, normal(config).parent]
            images += [_located(line, roots) for line in read_lines(ledger.use(place))]
    return list(dict.fromkeys(images))


def label_folders(folder: Path) -> list[Path]:
    """Where the label files of a folder's images may be: with `labels` for the last `images` in its path, or in it."""
    if found := [number for number, part in enumerate(folder.parts) if part.lower() in ("images", "jpegimages")]:
        before, after = folder.parts[: found[-1]], folder.parts[found[-1] + 1 :]
        return [*(Path(*before, name, *after) for name in ("labels", "Labels", "annotations")), folder]
    return [folder]


def _located(stated: str, roots: list[Path]) -> Path:
    """Roboflow starts its paths with a `../` too many, and other tools with folders of their own."""
    ends = [*tails(stated, 2), stated.replace("\\", "/").removeprefix("../")]
    found = (path for end in ends for root in roots if (path := normal(root / end)).exists())
    return next(found, None) or normal(next(root for root in roots if root.exists()) / ends[-1])

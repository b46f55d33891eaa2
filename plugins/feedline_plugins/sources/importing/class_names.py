"""Lists of class names."""

from __future__ import annotations

import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

import feedline
from feedline_plugins.sources.importing.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
_MOST_UNNAMED = 1_000_000


def class_name(text: str) -> str:
    """One spelling for names that look alike but differ in their spaces or in how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_names(path: Path, notes: Counter[str] | None = None) -> list[str]:
    """The names in order, from a YAML file's `names` or from a file with one on each line.

    Ultralytics allows an empty name in a YAML file, and other tools skip ids. Both are refused, unless there are
    `notes` to count them in.
    """
    names = _yaml_names(path, notes) if path.suffix.lower() in YAML_SUFFIXES else read_text(path).strip().splitlines()
    names = list(map(class_name, names))
    if not names or not all(names):
        raise feedline.DataError(f"{path} has an empty class name, which would shift the ids. Fill or remove it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise feedline.DataError(f"{path} has the class {repeated[0]!r} more than once. Make the names differ.")
    return names


def read_yaml(path: Path) -> dict[str, Any]:
    """All values stay text, so a class may be called `no` or `007`."""
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise feedline.DataError(f"{path} is not valid YAML: {error}") from None
    return content if isinstance(content, dict) else {}


def _yaml_names(path: Path, notes: Counter[str] | None) -> list[str]:
    """A class without a name is called by its id."""
    content = read_yaml(path)
    names, count = content.get("names"), str(content.get("nc", "")).removesuffix(".0")
    if not names and count.isdecimal() and int(count) <= _MOST_UNNAMED:
        return [f"class_{id}" for id in range(int(count))]
    if isinstance(names, dict):
        if notes is not None and names and all(id.isdecimal() and int(id) <= _MOST_UNNAMED for id in names):
            names = {str(id): " " for id in range(max(map(int, names)))} | {str(int(id)): names[id] for id in names}
        names = [names.get(str(id)) for id in range(len(names))]
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise feedline.DataError(f"{path} needs `names`: a list of names, or a name for each id from 0 on.")
    if notes is None:
        return names
    if empty := [id for id, name in enumerate(names) if not name.strip()]:
        notes[f"empty names in {path.name}, which are called by their ids, such as class_{empty[0]}"] = len(empty)
    return [name.strip() or f"class_{id}" for id, name in enumerate(names)]

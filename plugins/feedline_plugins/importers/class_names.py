"""Lists of class names."""

from __future__ import annotations

import unicodedata
from collections import Counter
from pathlib import Path

import yaml

import feedline
from feedline_plugins.importers.files import read_text


def class_name(text: str) -> str:
    """One spelling for names that look alike but differ in their spaces or in how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_names(path: Path) -> list[str]:
    """The names in order, from a YAML file's `names` or from a file with one on each line."""
    text = read_text(path)
    names = _yaml_names(text, path) if path.suffix.lower() in (".yaml", ".yml") else text.strip().splitlines()
    names = list(map(class_name, names))
    if not names or not all(names):
        raise feedline.DataError(f"{path} has an empty class name, which would shift the ids. Fill or remove it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise feedline.DataError(f"{path} has the class {repeated[0]!r} more than once. Make the names differ.")
    return names


def _yaml_names(text: str, path: Path) -> list[str]:
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all values stay text, so a class may be called `no` or `007`
    except yaml.YAMLError as error:
        raise feedline.DataError(f"{path} is not valid YAML: {error}") from None
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(id)) for id in range(len(names))]
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise feedline.DataError(f"{path} needs `names`: a list of names, or a name for each id from 0 on.")
    return names

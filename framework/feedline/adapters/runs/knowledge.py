"""What a run knows of its data: with that and its config, it needs the data no more."""

from __future__ import annotations

import json
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.adapters.runs.plain_data import from_json, to_json
from feedline.adapters.runs.validation import Classes, classes_of, evaluation_pipeline
from feedline.base.cache import digest, whole_file
from feedline.engine.plan.learned import Note
from feedline.errors import ConfigError, DataError, Error
from feedline.example.field import Field
from feedline.pipeline import Pipeline, notes_of, plan_of
from feedline.results.new_images import image_fields

log = logging.getLogger("feedline")
VERSION = 3
LEARNED, _FILES = "learned.json", "files"
_PLUGIN_KEYS = ("format", "augment", "padding", "target", "model", "metrics")
_LARGEST_FILE = 2**28


@dataclass(frozen=True)
class Knowledge:
    classes: Classes
    hashed: list[bool] | None
    """For each dataset, whether its validation data is a side of the hash split. None without validation data."""
    notes: list[Note]
    image: tuple[str, dict[str, Field]] | None
    """The format's `image_fields`, if it takes new images."""
    dataset: str
    """In a mix, the name of the dataset that new images are treated like."""
    needs: list[str]
    """The settings that this dataset filled in."""
    layout: dict[str, Any]
    """What its source states, such as its own category ids."""
    files: dict[str, str]
    """For each side file that the config names, such as a label map, the name of its copy."""

    def with_copies(self, config: dict[str, Any], folder: Path) -> dict[str, Any]:
        copies = {path: str(folder.absolute() / _FILES / Path(name).name) for path, name in self.files.items()}
        return _with_options(config, lambda text: copies.get(text, text))


def save_knowledge(folder: Path, pipe: Pipeline, validation: Pipeline | None) -> None:
    notes = notes_of(pipe)
    if validation is not None:
        notes = [*notes, *(note for note in notes_of(validation) if note.mode == "eval")]
    elif any(note.facts for note in notes):  # evaluation may have another canvas, for which they must learn anew
        with suppress(Error):
            notes = notes_of(evaluation_pipeline(pipe))
    dataset, image = plan_of(pipe).groups[-1].dataset, None
    with suppress(ConfigError):
        image = _stored("format", image_fields(dataset))
    stored = {
        "version": VERSION,
        "classes": to_json(classes_of(pipe)),
        "hashed": validation and [each.index.split.hashed for each in plan_of(validation).datasets],
        "notes": list({repr(each): each for note in notes if (each := _stored(note.key, note._asdict()))}.values()),
        "image": image,
        "dataset": dataset.name,
        "needs": [each for each in dataset.index.overrides if not each.startswith(("format.", "experiment="))],
        "layout": _stored("data", dataset.index.source.layout()) or {},
        "files": _copy_side_files(pipe.config, folder / _FILES),
    }
    with whole_file(folder / LEARNED) as partial:
        partial.write_text(json.dumps(stored))


def load_knowledge(folder: Path) -> Knowledge | None:
    """None for a run folder of version 1 or 2."""
    if not (path := folder / LEARNED).is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("version") > VERSION:
            raise DataError(f"{path} was written by a newer Feedline. Upgrade to open it.")
        stored = from_json(stored)
        return Knowledge(**{**stored, "notes": [Note(**note) for note in stored["notes"]]})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        remedy = "Add `--plugins FILE` if the run had that. Without this file, the run opens from its training data."
        raise DataError(f"{path} cannot be read ({error}). {remedy}") from None


def _stored(key: str, value: Any) -> Any:
    try:
        return to_json(value)
    except TypeError as error:
        log.warning(f"`{key}` holds {error}, which is no plain data. So this run will need its training data to open.")
        return None


def _copy_side_files(config: dict[str, Any], folder: Path) -> dict[str, str]:
    names = {}

    def copy(text: str) -> str:
        path = os.path.expanduser(text)
        if {".", os.sep} & set(text) and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE:
            names[text] = f"{digest(text)[:8]}-{os.path.basename(path)}"
            with whole_file(folder / names[text]) as partial:
                shutil.copyfile(path, partial)
        return text

    _with_options(config, copy)
    return names


def _with_options(node: Any, change: Callable[[str], str], of_plugin: bool = False) -> Any:
    """A config in which each text among the plugins' options is changed."""
    if isinstance(node, Mapping):
        return {key: _with_options(each, change, of_plugin or key in _PLUGIN_KEYS) for key, each in node.items()}
    if isinstance(node, list):
        return [_with_options(each, change, of_plugin) for each in node]
    return change(node) if of_plugin and isinstance(node, str) else node

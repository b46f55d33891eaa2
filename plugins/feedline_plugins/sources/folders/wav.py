"""Folders of audio files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

import feedline
from feedline_plugins.sounds import SOUND_SUFFIXES
from feedline_plugins.sources.importing import class_folders
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.media import Sounds, load_medium


@dataclass(frozen=True)
class Wav(class_folders._FolderImporter):
    """WAV, FLAC, Ogg, MP3 and AIFF files to mono `audio` records. Folders directly under SOURCE are classes.

    It needs `feedline[audio]`. Channels are averaged and files are resampled, since a batch needs one channel and one
    rate. These changes are counted, as are WAV files that end early. In place they are made at each read, and `convert`
    makes them once. A record has `audio`, `sample_rate` and `source_id`, and with classes `label` and `label_text`.
    """

    precedence, suffixes, absence = -1, SOUND_SUFFIXES, f"audio files ({', '.join(SOUND_SUFFIXES)})"

    sample_rate: PositiveInt | None = None
    """Resample to this many samples a second. Unset: to the rate that most files have."""
    labels: bool = True
    """Take each file's class from its folder, if there are folders."""
    label_pattern: re.Pattern[str] | None = None
    """Take the class from the file's name instead: the first group of this regular expression, as in '^([0-9])_'."""
    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return bool(class_folders.plain_files(source, SOUND_SUFFIXES))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger, root, groups = self._files(source)
        sounds = Sounds.of(ledger, [path for own in groups.values() for path in own], self.sample_rate)
        names, known = self._classes(root, groups, ledger)
        ids = class_folders.class_ids(names, known, self.label_map, ledger)
        return class_folders.conversion(sounds, groups[root], root, names, ids)

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        return load_medium(key, path, labels)

    def _splits(self, source: Path) -> dict[str, Path]:
        folders = super()._splits(source)
        return (self.labels and not self.label_pattern and class_folders.with_classes(folders)) or folders

    def _classes(self, root: Path, groups: dict[Path, list[Path]], ledger: Ledger) -> tuple[list[str], set[str]]:
        """The class of each file under `root`, and the classes of all splits."""
        if self.labels and (pattern := self.label_pattern):
            names = {folder: [_matched(pattern, path) for path in files] for folder, files in groups.items()}
            return names[root], {name for own in names.values() for name in own}
        if not (self.labels and class_folders.has_classes(groups[root], root, ledger)):
            return [], set()
        try:
            return class_folders.folder_classes(groups[root], root), class_folders.all_folder_classes(groups, ledger)
        except feedline.DataError as error:
            remedy = f"For sounds without classes, pass {option('labels', 'false')}."
            raise feedline.DataError(f"{error} {remedy}") from None


def _matched(pattern: re.Pattern[str], path: Path) -> str:
    match = pattern.search(path.name)
    if not (match and (name := match[min(pattern.groups, 1)])):
        raise feedline.DataError(f"the label pattern '{pattern.pattern}' finds no class in the name of {path}.")
    return name

"""Folders of audio files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sources.importing import class_folders
from feedline_plugins.sources.importing.files import entries
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.splits import _SplitImporter

_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
_PRESET_RATE = 16000


@dataclass(frozen=True)
class Wav(_SplitImporter):
    """WAV, FLAC, Ogg, MP3 and AIFF files to mono `audio` records. Folders directly under SOURCE are classes."""

    precedence = -1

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
        return bool(class_folders.plain_files(source, _SUFFIXES))

    def __call__(self, source: Path) -> feedline.Conversion:
        ledger = self._ledger(source)
        root, groups = class_folders.files_of_split(source, self._splits(source), self.split, _SUFFIXES, ledger)
        if not (files := groups[root]):
            raise feedline.DataError(f"{root} holds no audio files ({', '.join(_SUFFIXES)}).")
        # The rate and the classes come from all splits, so that those agree.
        every = [path for own in groups.values() for path in own]
        ledger.depend(*every)
        rate = self.sample_rate or _usual_rate(every)
        names, known = self._classes(root, groups, ledger)
        ids = class_folders.class_ids(names, known, self.label_map, ledger)

        def record(number: int) -> dict[str, Any]:
            path = ledger.use(files[number])
            _note_changes(path, rate, ledger.notes)
            label = {"label": ids[names[number]], "label_text": names[number]} if names else {}
            return {"audio": path, "sample_rate": rate, **label, "source_id": path.relative_to(root).as_posix()}

        ledger.state("waveform", "audio", sample_rate=rate)
        if not names:
            ledger.need("experiment=audio")
            return ledger.conversion(range(len(files)), record, files.__getitem__)
        ledger.need("experiment=audio_classification", "format.label_map={out}/label_map.pbtxt")
        if rate > _PRESET_RATE:  # windows of 25 ms every 10 ms, as the experiment has at its own rate
            ledger.need(f"augment.log_mel.window={rate // 40}", f"augment.log_mel.hop={rate // 100}")
        ledger.state("classes", "label", by_id := {id: name for name, id in ids.items()})
        return ledger.conversion(class_folders.mixed(len(files)), record, files.__getitem__, label_map_text(by_id))

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        (rate,) = tf.train.Example.FromString(labels).features.feature["sample_rate"].int64_list.value
        with _opened(path) as file:
            channels, stored_rate = file.read(dtype="float32", always_2d=True), file.samplerate
        if not (channels.size and np.isfinite(channels).all()):
            raise feedline.DataError(f"{path} holds no samples, or some that are not finite. Remove it.")
        return {key: channels.mean(1) if stored_rate == rate else _resampled(channels.mean(1), stored_rate, rate)}

    def _splits(self, source: Path) -> dict[str, Path]:
        """Beside splits with class folders, one without any has no labels to read."""
        folders = class_folders.split_folders(source, _SUFFIXES)
        by_folder = self.labels and not self.label_pattern
        return {name: each for name, each in folders.items() if by_folder and entries(each, 1000)[0]} or folders

    def _classes(self, root: Path, groups: dict[Path, list[Path]], ledger: Ledger) -> tuple[list[str], set[str]]:
        """The class of each file under `root`, and the classes of all splits."""
        if self.labels and (pattern := self.label_pattern):
            names = {folder: [_matched(pattern, path) for path in files] for folder, files in groups.items()}
            return names[root], {name for own in names.values() for name in own}
        if not self.labels or all(path.parent == root for path in groups[root]):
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


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import soundfile
    except ImportError:
        raise feedline.Error("reading audio files needs soundfile: pip install 'feedline[audio]'") from None
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise feedline.DataError(
            f"{path} cannot be read as audio: {error.error_string} Convert or remove it."
        ) from None


def _usual_rate(files: list[Path]) -> int:
    rates = Counter[int]()
    for path in files:
        with suppress(feedline.DataError), _opened(path) as file:  # a bad file is named with its record
            rates[file.samplerate] += 1
    return rates.most_common(1)[0][0] if rates else _PRESET_RATE


def _note_changes(path: Path, rate: int, notes: Counter[str]) -> None:
    """From the header alone."""
    with _opened(path) as file:
        if re.search(r"^data *: \d+ \(should be \d+\)", file.extra_info, re.MULTILINE):
            notes["files that end before their header says, kept as far as they go"] += 1
        if file.channels > 1:
            notes["files mixed down to one channel"] += 1
        if file.samplerate != rate:
            notes[f"files resampled from {file.samplerate} to {rate} Hz"] += 1


def _resampled(samples: np.ndarray, old: int, new: int) -> np.ndarray:
    """Band-limited, by cutting or extending the spectrum. Added silence keeps the end from wrapping round."""
    seconds = len(samples) // old + 2
    whole = np.fft.irfft(np.fft.rfft(samples, seconds * old), seconds * new) * (new / old)
    return whole[: -(-len(samples) * new // old)].astype(np.float32)

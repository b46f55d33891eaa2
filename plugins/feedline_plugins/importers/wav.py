"""Folders of audio files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.importers.class_folders import class_ids, files_under, folder_classes, mixed

_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")


@dataclass(frozen=True)
class Wav(feedline.Importer):
    """WAV, FLAC, Ogg, MP3 and AIFF files to mono `audio` records. Folders directly under SOURCE are classes."""

    sample_rate: PositiveInt | None = None
    """Resample to this many samples a second. Unset: to the rate that most files have."""
    labels: bool = True
    """Take each file's class from its folder, if there are folders."""
    label_pattern: re.Pattern[str] | None = None
    """Take the class from the file's name instead: the first group of this regular expression, as in '^([0-9])_'."""
    label_map: Path | None = None
    """Take the ids from this `.pbtxt` file, so that splits agree. Unset: from 1, in the order of the sorted names."""

    def __call__(self, source: Path) -> feedline.Conversion:
        files, notes = files_under(source, _SUFFIXES)
        if not files:
            raise feedline.DataError(f"{source} holds no audio files ({', '.join(_SUFFIXES)}).")
        names = self._classes(files, source)
        ids = class_ids(names, self.label_map)
        rate = self.sample_rate or Counter(map(_rate, files)).most_common(1)[0][0]

        def record(number: int) -> bytes:
            path = files[number]
            label = {"label": ids[names[number]], "label_text": names[number]} if names else {}
            sound = {"audio": _mono(path, rate, notes), "sample_rate": rate}
            return feedline.serialize({**sound, **label, "source_id": path.relative_to(source).as_posix()})

        if not names:
            return feedline.Conversion(map(record, range(len(files))), len(files), {}, ["experiment=audio"], notes)
        return feedline.Conversion(
            map(record, mixed(len(files))),
            len(files),
            {"label_map.pbtxt": label_map_text({id: name for name, id in ids.items()})},
            ["experiment=audio_classification", "format.label_map={out}/label_map.pbtxt"],
            notes,
        )

    def _classes(self, files: list[Path], source: Path) -> list[str]:
        if self.labels and self.label_pattern:
            return [_matched(self.label_pattern, path) for path in files]
        if not self.labels or all(path.parent == source for path in files):
            return []
        try:
            return folder_classes(files, source)
        except feedline.DataError as error:
            raise feedline.DataError(f"{error} For sounds without classes, pass --no-labels.") from None


def _matched(pattern: re.Pattern[str], path: Path) -> str:
    match = pattern.search(path.name)
    if not (match and (name := match[min(pattern.groups, 1)])):
        raise feedline.DataError(f"--label-pattern '{pattern.pattern}' finds no class in the name of {path}.")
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


def _rate(path: Path) -> int:
    with _opened(path) as file:
        return int(file.samplerate)


def _mono(path: Path, rate: int, notes: Counter[str]) -> np.ndarray:
    with _opened(path) as file:
        channels, stored_rate = file.read(dtype="float32", always_2d=True), file.samplerate
        if re.search(r"^data *: \d+ \(should be \d+\)", file.extra_info, re.MULTILINE):
            notes["files that end before their header says, kept as far as they go"] += 1
    if not (channels.size and np.isfinite(channels).all()):
        raise feedline.DataError(f"{path} holds no samples, or some that are not finite. Remove it.")
    if channels.shape[1] > 1:
        notes["files mixed down to one channel"] += 1
    if stored_rate == rate:
        return channels.mean(1)
    notes[f"files resampled from {stored_rate} to {rate} Hz"] += 1
    return _resampled(channels.mean(1), stored_rate, rate)


def _resampled(samples: np.ndarray, old: int, new: int) -> np.ndarray:
    """Band-limited, by cutting or extending the spectrum. Added silence keeps the end from wrapping round."""
    seconds = len(samples) // old + 2
    whole = np.fft.irfft(np.fft.rfft(samples, seconds * old), seconds * new) * (new / old)
    return whole[: -(-len(samples) * new // old)].astype(np.float32)

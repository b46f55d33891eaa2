"""The records of photos, sounds and videos that have classes for the whole file, or none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import tensorflow as tf

import feedline
from feedline_plugins.formats.label_map import label_map_text
from feedline_plugins.sounds import SOUND_SUFFIXES, USUAL_RATE, opened_sound, read_sound
from feedline_plugins.sources.importing.files import IMAGE_SUFFIXES
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.pictures import KEY, Picture, load_picture
from feedline_plugins.videos import VIDEO_SUFFIXES, opened_video

_SOUND, _VIDEO = "audio", "video/encoded"


@dataclass(frozen=True)
class Medium:
    suffixes: ClassVar[tuple[str, ...]]
    experiment: ClassVar[str]
    id_key: ClassVar[str]
    text_key: ClassVar[str]
    options: ClassVar[str] = "format.fields.classes"  # where the experiment's format has those of the classes

    ledger: Ledger

    def record(self, path: Path, name: str) -> dict[str, Any]:
        """All but the labels."""
        raise NotImplementedError

    def state(self, names: Mapping[int, str], count: int = 0, several: bool = False) -> str:
        """State the fields, with classes that have `names` or are `count` ids from 0. It returns the label map."""
        self.ledger.need(f"experiment={self.experiment}")
        self.ledger.need(*([f"{self.options}.label_map={{out}}/label_map.pbtxt"] if names else []))
        self.ledger.need(*([f"{self.options}.num_classes={count}"] if count else []))
        self.ledger.need(*([f"{self.options}.several=true"] if several else []))
        if names or count:
            self.ledger.state("classes", self.id_key, names)
        return label_map_text(names)


class Photos(Medium):
    suffixes, experiment, id_key, text_key = IMAGE_SUFFIXES, "classification", "image/class/label", "image/class/text"

    def record(self, path: Path, name: str) -> dict[str, Any]:
        picture = Picture.read(path, self.ledger)
        height, width = picture.stored_size if picture.stored_format == "jpeg" else picture.size
        return picture.features | {"image/height": height, "image/width": width, "image/filename": name}

    def state(self, names: Mapping[int, str], count: int = 0, several: bool = False) -> str:
        self.ledger.state("image", KEY)
        return super().state(names, count, several)


class Videos(Medium):
    suffixes, experiment, id_key, text_key = VIDEO_SUFFIXES, "clips", "clip/label/index", "clip/label/string"

    def record(self, path: Path, name: str) -> dict[str, Any]:
        with opened_video(self.ledger.small(self.ledger.use(path))):
            return {_VIDEO: path, "image/filename": name}

    def state(self, names: Mapping[int, str], count: int = 0, several: bool = False) -> str:
        self.ledger.state("video", _VIDEO, kind="image")
        return super().state(names, count, several)


@dataclass(frozen=True)
class Sounds(Medium):
    suffixes, experiment, id_key, text_key = SOUND_SUFFIXES, "audio_classification", "label", "label_text"
    options = "format"

    rate: int = USUAL_RATE

    @classmethod
    def of(cls, ledger: Ledger, files: Sequence[Path], rate: int | None) -> Sounds:
        """At the given rate, or else at that of most files. They are those of all splits, so that these agree."""
        ledger.depend(*files)
        rates = Counter[int]()
        for path in () if rate else files:
            with suppress(feedline.DataError), opened_sound(path) as file:  # a bad file is named with its record
                rates[file.samplerate] += 1
        return cls(ledger, rate or (rates.most_common(1)[0][0] if rates else USUAL_RATE))

    def record(self, path: Path, name: str) -> dict[str, Any]:
        """Changes are counted from the header alone."""
        with opened_sound(self.ledger.use(path)) as file:
            if re.search(r"^data *: \d+ \(should be \d+\)", file.extra_info, re.MULTILINE):
                self.ledger.notes["files that end before their header says, kept as far as they go"] += 1
            if file.channels > 1:
                self.ledger.notes["files mixed down to one channel"] += 1
            if file.samplerate != self.rate:
                self.ledger.notes[f"files resampled from {file.samplerate} to {self.rate} Hz"] += 1
        return {_SOUND: path, "sample_rate": self.rate, "source_id": name}

    def state(self, names: Mapping[int, str], count: int = 0, several: bool = False) -> str:
        self.ledger.state("waveform", _SOUND, sample_rate=self.rate)
        if not (names or count):
            self.ledger.need("experiment=audio")
            return ""
        label_map = super().state(names, count, several)
        if self.rate > USUAL_RATE:  # windows of 25 ms every 10 ms, as the experiment has at its own rate
            self.ledger.need(f"augment.log_mel.window={self.rate // 40}", f"augment.log_mel.hop={self.rate // 100}")
        return label_map


def load_medium(key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
    if key == _SOUND:
        (rate,) = tf.train.Example.FromString(labels).features.feature["sample_rate"].int64_list.value
        return {key: read_sound(path, rate)[0]}
    return {key: path.read_bytes()} if key == _VIDEO else load_picture(key, path)

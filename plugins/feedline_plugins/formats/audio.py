"""Waveforms in Examples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.demo.tones import CLASS_COUNT, tone
from feedline_plugins.formats.class_ids import ClassIds

_RATE = {"sample_rate": tf.io.FixedLenFeature([], tf.int64, 0)}
_USUAL_RATE = 16000


@dataclass(frozen=True)
class Audio(feedline.Format):
    """Examples that hold one channel of sound as a list of floats, such as Lingvo's, DDSP's and `convert wav`'s.

    Fields: `audio` on the axis `time`, `num_samples`, `source_id`, and what `frames` and `label` add.
    """

    id_keys = ("source_id",)

    key: str = "audio"
    """The key of the samples."""
    length: PositiveInt | None = None
    """How many samples every record must have. Unset: any number."""
    sample_rate: PositiveInt | None = None
    """Samples in a second. A record that states another is a fault. Unset: the first record's, or else 16000."""
    frames: dict[str, PositiveFloat | None] = field(default_factory=dict)
    """Keys with one float for each frame, and their frames in a second. They become labels that follow `time`."""
    label: str | None = None
    """The key of a class id for the whole sound. It becomes the label `classes`."""
    label_map: str | None = None
    """A `.pbtxt` file with the names of the ids. Unset: those that the data states."""
    first_class: NonNegativeInt | None = None
    """The lowest id. Unset: as the label map says, or else 0."""
    num_classes: PositiveInt | None = None
    """How many classes there are. Unset: as the label map says, or else as the data does."""
    classes: ClassIds | None = feedline.derived()

    def __post_init__(self) -> None:
        for key in self._hops.keys() & {"audio", "num_samples", "source_id", "classes"}:
            raise feedline.ConfigError(
                "is the name of another field. The format `example` can rename it.", f"frames.{key}"
            )

    def prepare(self, data: feedline.Survey) -> Self:
        stated = [rate for rate in data.schema.first_with("sample_rate", 1)["sample_rate"] if isinstance(rate, int)]
        classes = ClassIds.of(self.label_map, self.first_class, self.num_classes, data.schema.class_names(self.label))
        return replace(self, sample_rate=self.sample_rate or max([0, *stated]) or None, classes=classes)

    def __call__(self, record: feedline.Record) -> feedline.Example:
        label = {self.label: tf.io.FixedLenFeature([], tf.int64)} if self.label else {}
        lists = dict.fromkeys([self.key, *self._hops], tf.float32)
        parsed = record.parse({**lists, **label, **_RATE, "source_id": tf.io.FixedLenFeature([], tf.string, "")})
        sound = self._waveform(parsed[self.key], parsed["sample_rate"])
        fields: dict[str, feedline.Field] = {
            "audio": sound,
            **{key: self._frames(key, parsed[key], sound) for key in self._hops},
            "num_samples": feedline.Length(of="time", role="feature"),
            "source_id": feedline.Text(parsed["source_id"]),
        }
        if self.label:
            fields["classes"] = self._class_ids().field(parsed[self.label], self.label)
        return feedline.Example(fields)

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        ids = self._class_ids()
        for number in range(count):
            kind = int(random.integers(min(ids.count or CLASS_COUNT, CLASS_COUNT)))
            sound = tone(random, kind, self.length or int(self._rate * random.uniform(0.5, 1)))
            features: dict[str, Any] = {self.key: sound, "sample_rate": self._rate, "source_id": str(number)}
            for key, hop in self._hops.items():
                features[key] = np.sin(np.linspace(0, np.pi, math.ceil(len(sound) / hop))) * (kind + 1)
            yield feedline.serialize(features | ({self.label: ids.first + kind} if self.label else {}))

    @property
    def _rate(self) -> int:
        return self.sample_rate or _USUAL_RATE

    @property
    def _hops(self) -> dict[str, float]:
        return {key: self._rate / rate for key, rate in self.frames.items() if rate}

    def _class_ids(self) -> ClassIds:
        return self.classes or ClassIds.of(self.label_map, self.first_class, self.num_classes, {})

    def _waveform(self, samples: tf.Tensor, rate: tf.Tensor) -> feedline.Waveform:
        count = tf.size(samples)
        feedline.check(
            count > 0, self.key, "it is missing or empty. `feedline inspect` shows the keys for `format.key`."
        )
        feedline.check(tf.math.is_finite(samples), self.key, "it holds NaN or infinity. Write the record again.")
        problem = f"it is {{}} Hz, but the format reads {self._rate} Hz. Resample it, or set `format.sample_rate`."
        feedline.check((rate == 0) | (rate == self._rate), "sample_rate", problem, rate)
        if self.length:
            problem = f"it has {{}} samples, but `format.length` is {self.length}. Unset that for any length."
            feedline.check(count == self.length, self.key, problem, count)
            samples = tf.reshape(samples, [self.length])
        return feedline.Waveform(samples, sample_rate=self._rate)

    def _frames(self, key: str, values: tf.Tensor, sound: feedline.Waveform) -> feedline.Frames:
        frames, length = feedline.Frames(values, hop=self._hops[key]), sound.length("time")
        problem = (
            f"its {{}} values, at {self.frames[key]:g} a second, do not cover {{}} samples at {self._rate} Hz. "
            f"Check `format.sample_rate` and `format.frames.{key}`; null leaves the key out."
        )
        feedline.check(frames.fits("time", length), key, problem, tf.size(values), length)
        return frames.pad({"time": self.length}) if self.length else frames

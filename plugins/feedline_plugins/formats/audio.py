"""Waveforms in Examples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.demo.tones import CLASS_COUNT, tone
from feedline_plugins.formats.class_ids import ClassIds
from feedline_plugins.formats.in_python import checked_call
from feedline_plugins.sounds import USUAL_RATE, opened_sound, read_sound

_RATE = {"sample_rate": tf.io.FixedLenFeature([], tf.int64, 0)}


@dataclass(frozen=True)
class Audio(feedline.Format):
    """Examples that hold one channel of sound as a list of floats, such as Lingvo's, DDSP's and `convert wav`'s.

    A whole sound file, as in Hugging Face's columns, is decoded, mixed down to one channel and resampled.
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
    several: bool = False
    """Whether `label` lists any number of ids. `classes` is then float32 [classes], with a 1 for each."""
    classes: ClassIds | None = feedline.derived()
    whole_files: bool = feedline.derived(False)

    def __post_init__(self) -> None:
        for key in self._hops.keys() & {"audio", "num_samples", "source_id", "classes"}:
            raise feedline.ConfigError(
                "is the name of another field. The format `example` can rename it.", f"frames.{key}"
            )

    def prepare(self, data: feedline.Survey) -> Self:
        if "sound" in data.schema.fields and (self.key == "audio" or self.key == data.schema.fields["sound"]["key"]):
            self = self._for_files(data.schema)
        stated = [rate for rate in data.schema.first_with("sample_rate", 1)["sample_rate"] if isinstance(rate, int)]
        classes = ClassIds.of(self.label_map, self.first_class, self.num_classes, data.schema.class_names(self.label))
        return replace(self, sample_rate=self.sample_rate or max([0, *stated]) or None, classes=classes)

    def __call__(self, record: feedline.Record) -> feedline.Example:
        label = {self.label: tf.int64 if self.several else tf.io.FixedLenFeature([], tf.int64)} if self.label else {}
        lists = dict.fromkeys([self.key, *self._hops], tf.float32)
        lists |= {self.key: tf.io.FixedLenFeature([], tf.string)} if self.whole_files else {}
        parsed = record.parse({**lists, **label, **_RATE, "source_id": tf.io.FixedLenFeature([], tf.string, "")})
        samples, rate, changes = parsed[self.key], parsed["sample_rate"], {}
        if self.whole_files:
            specs = [tf.TensorSpec([None], tf.float32), tf.TensorSpec([2], tf.int32)]
            samples, flags = checked_call(self._decoded, [samples], self.key, specs)
            rate, changes = tf.zeros_like(rate), {"resampled_sounds": flags[0], "sounds_mixed_down": flags[1]}
        sound = self._waveform(samples, rate)
        fields: dict[str, feedline.Field] = {
            "audio": sound,
            **{key: self._frames(key, parsed[key], sound) for key in self._hops},
            "num_samples": feedline.Length(of="time", role="feature"),
            "source_id": feedline.Text(parsed["source_id"]),
        }
        if self.label:
            fields["classes"] = self._class_ids().field(parsed[self.label], self.label, several=self.several)
        example = feedline.Example(fields)
        for name, flag in changes.items():
            example = example.count(name, flag)
        return example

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
        return self.sample_rate or USUAL_RATE

    @property
    def _hops(self) -> dict[str, float]:
        return {key: self._rate / rate for key, rate in self.frames.items() if rate}

    def _for_files(self, schema: feedline.Schema) -> Self:
        """With the data's own keys, and the rate of its first file."""
        key, rate, label = schema.fields["sound"]["key"], self.sample_rate, self.label
        if self.key != key and not schema.lacks(self.key):
            return self
        with suppress(feedline.DataError), opened_sound(schema.first_with(key)[key][0]) as sound:  # else a bad record
            rate = rate or sound.samplerate
        if label == "label" and "label" in schema.fields and schema.lacks(label):
            label = schema.fields["label"]["key"]
        return replace(self, key=key, label=label, sample_rate=rate, whole_files=True)

    def _decoded(self, file: bytes) -> list[np.ndarray]:
        samples, rate, channels = read_sound(file, self._rate)
        return [samples, np.array([rate != self._rate, channels > 1], np.int32)]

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

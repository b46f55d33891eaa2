"""Steps on waveforms."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import tensorflow as tf
from pydantic import Field

import feedline
from feedline_plugins.augmentations.ranges import Range

Seconds = Annotated[float, Field(gt=0, le=10_000)]


@dataclass(frozen=True)
class AudioCrop(feedline.Augmentation):
    """Keep a stretch of sound from a random place; in evaluation, the middle. A shorter sound stays whole.

    The stretch starts on a frame of every frame-rate feature, so those stay exact.
    """

    seconds: Seconds = 1.0
    """Its length."""
    field: str = "audio"
    """The waveform. All fields on its axis are cropped with it."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self._crop(example, rng)

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return self._crop(example, None)

    def _crop(self, example: feedline.Example, rng: feedline.Rng | None) -> feedline.Example:
        sound = example.field(self.field, feedline.Waveform)
        axis, wanted = sound.axes[0], max(round(self.seconds * sound.sample_rate), 1)
        length, period = sound.length(axis), _period(example, axis)
        kept = tf.minimum(length, wanted) if tf.is_tensor(length) else min(length, wanted)
        last = (length - kept) // period
        start = rng.integer(0, last + 1) if rng else last // 2
        return example.take(axis, tf.range(kept) + start * period)


@dataclass(frozen=True)
class AudioShift(feedline.Augmentation):
    """Move the sound earlier or later, by whole frames of every frame-rate feature. Its length stays."""

    seconds: Seconds = 0.1
    """The largest move in either direction."""
    wrap: bool = False
    """Bring what leaves one end back in at the other. Otherwise the gap is silent, and padding in other fields."""
    field: str = "audio"
    """The waveform. All fields on its axis move with it."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        sound = example.field(self.field, feedline.Waveform)
        axis = sound.axes[0]
        length, period = sound.length(axis), _period(example, axis)
        most = round(self.seconds * sound.sample_rate) // period
        delay = rng.integer(-most, most + 1) * period
        ring: Any = length
        if not self.wrap:  # append enough silence that only silence wraps round
            ring = (-(-length // period) + most) * period
            on_axis = {name: found for name, found in example.fields.items() if axis in found.axes}
            example = example.set(**{name: each.clip(axis, length).pad({axis: ring}) for name, each in on_axis.items()})
        return example.take(axis, (tf.range(length) - delay) % ring)


@dataclass(frozen=True, kw_only=True)
class _OnSamples(feedline.Augmentation):
    after_spectrogram: bool = False
    """Allow it after a step such as `log_mel`, whose spectrogram then shows the sound as it was before."""
    earlier_rules: bool = feedline.derived(False)

    def prepare(self, data: feedline.Survey) -> Self:
        return replace(self, earlier_rules=data.settings.data.earlier_rules)

    def samples(self, example: feedline.Example, name: str) -> tf.Tensor:
        made = [each for each, frames in example.find(feedline.Frames).items() if frames.span is not None]
        if made and not (self.after_spectrogram or self.earlier_rules):
            raise feedline.ConfigError(
                f"changes the sound after {made[0]!r} was made of it, which would not show that. Move it, as with "
                "`before: log_mel`, or set `after_spectrogram: true` if that is meant."
            )
        return example.field(name, feedline.Waveform).value


@dataclass(frozen=True)
class AudioGain(_OnSamples):
    """Make the sound louder or softer. Samples are not clipped."""

    db: Range = (-6.0, 6.0)
    """The range of the gain in decibels."""
    field: str = "audio"
    """The waveform."""
    loudness: str = "loudness_db"
    """A field in decibels, which follows the gain where the format gives it."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        samples, db = self.samples(example, self.field), rng.uniform(*self.db)
        levels = {self.loudness: example[self.loudness] + db} if self.loudness in example else {}
        return example.set(**{self.field: samples * 10 ** (db / 20)}, **levels)


@dataclass(frozen=True)
class AudioNoise(_OnSamples):
    """Add white Gaussian noise, at a level that is relative to the sound's own. Silence stays silent."""

    snr_db: Range = (10.0, 40.0)
    """The range of the ratio of the sound's mean power to the noise's, in decibels."""
    field: str = "audio"
    """The waveform."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        samples = self.samples(example, self.field)
        level = tf.sqrt(tf.reduce_mean(tf.square(samples))) * 10 ** (rng.uniform(*self.snr_db) / -20)
        noise = tf.random.stateless_normal(tf.shape(samples), rng.seed(), stddev=level)
        return example.set(**{self.field: samples + tf.ensure_shape(noise, samples.shape)})


def _period(example: feedline.Example, axis: str) -> int:
    return math.lcm(*(frames.period for frames in example.find(feedline.Frames).values() if axis in frames.axes))

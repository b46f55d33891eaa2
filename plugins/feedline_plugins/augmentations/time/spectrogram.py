"""Making and masking spectrograms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

import feedline

_USUAL_RATE = 16000
_SLANEY_STEP = math.log(6.4) / 27  # above 1 kHz, which is mel 15; below it the scale is linear


@dataclass(frozen=True)
class LogMel(feedline.Augmentation):
    """Add the feature `log_mel` [frames, bands]: the natural logarithm of the power in triangular mel bands.

    It draws nothing, so it runs in evaluation too. It is a step so that `spec_augment` can follow it. Its frames
    are on the waveform's axis, and are cropped and padded with it.

    Frames of padding hold `log(offset)`, the value of silence. The sides of the triangles are straight in hertz. The
    defaults suit 16 kHz; for a higher rate, `feedline inspect` prints options that keep 25 ms every 10 ms.
    """

    window: PositiveInt = 400
    """The length in samples of the periodic Hann window."""
    hop: PositiveInt = 160
    """Samples from one frame to the next."""
    center: bool = True
    """Centre frame `i` on sample `i * hop`, with zeros beyond the ends, as librosa does: `1 + samples // hop` frames.
    False starts it there and keeps whole windows only, as `tf.signal.stft` does."""
    fft_size: PositiveInt | None = None
    """Each window is filled up to this with zeros. Unset: `window`, or a multiple if bands need that above 16 kHz."""
    bands: PositiveInt = 64
    """How many mel bands there are."""
    low_hz: NonNegativeFloat = 0
    """The lower edge of the first band."""
    high_hz: PositiveFloat | None = None
    """The upper edge of the last band. Unset: half the sample rate."""
    scale: Literal["htk", "slaney"] = "htk"
    """`htk` is 2595 log10(1 + f / 700), with triangles of height 1. `slaney` is librosa's, with equal areas."""
    offset: PositiveFloat = 1e-6
    """Added to the power before the logarithm. Silence and padding are its logarithm."""
    field: str = "audio"
    """The waveform."""
    output: str = "log_mel"
    """The name of the new feature."""

    def __post_init__(self) -> None:
        if (self.fft_size or self.window) < self.window:
            raise feedline.ConfigError(f"must be at least `window` ({self.window}).", "fft_size")
        if self.output == self.field:
            raise feedline.ConfigError("must differ from `field`. `omit` leaves the waveform out of batches.", "output")

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        sound = example.field(self.field, feedline.Waveform)
        half = self.window // 2
        samples = tf.pad(sound.value, [[half, self.window - half]]) if self.center else sound.value
        hann = np.hanning(self.window + 1)[:-1].astype(np.float32)
        windows = tf.signal.frame(samples, self.window, self.hop) * hann
        fft_size, triangles = self._filters(sound.sample_rate)
        spectrum = tf.signal.rfft(windows, [fft_size])
        power = tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))
        frames = feedline.Frames(
            tf.math.log(tf.matmul(power, triangles) + self.offset),
            sound.axes,
            role="feature",
            pad_value=math.log(self.offset),
            hop=self.hop,
            span=0 if self.center else self.window,
        )
        return example.set(**{self.output: frames})

    def _filters(self, rate: int) -> tuple[int, np.ndarray]:
        """The size of the transform, and the bands. A higher rate spreads the same frequencies further apart."""
        size = self.fft_size or self.window
        if not (self.fft_size or self._triangles(rate, size).any(0).all()):
            size *= math.ceil(rate / _USUAL_RATE)
        triangles = self._triangles(rate, size)
        if empty := (~triangles.any(0)).sum():
            problem = f"{empty} of them would hold no frequency at {rate} Hz. Take fewer, or raise `fft_size`."
            raise feedline.ConfigError(problem, "bands")
        return size, triangles

    def _triangles(self, rate: int, fft_size: int) -> np.ndarray:
        """[frequencies, bands]."""
        high = self.high_hz or rate / 2
        if high > rate / 2:
            raise feedline.ConfigError(f"must be at most half the sample rate, {rate / 2:g}.", "high_hz")
        if self.low_hz >= high:
            raise feedline.ConfigError(f"must be below the upper edge, {high:g}.", "low_hz")
        edges = self._to_hz(np.linspace(self._to_mel(self.low_hz), self._to_mel(high), self.bands + 2))
        left, peak, right = edges[:-2], edges[1:-1], edges[2:]
        hz = np.fft.rfftfreq(fft_size, 1 / rate)[:, None]
        weights = np.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clip(0)
        return (weights * (2 / (right - left) if self.scale == "slaney" else 1)).astype(np.float32)

    def _to_mel(self, hz: float) -> float:
        if self.scale == "htk":
            return 2595 * math.log10(1 + hz / 700)
        return hz * 0.015 if hz < 1000 else 15 + math.log(hz / 1000) / _SLANEY_STEP

    def _to_hz(self, mels: np.ndarray) -> np.ndarray:
        if self.scale == "htk":
            return 700 * (10 ** (mels / 2595) - 1)
        return np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * _SLANEY_STEP))


@dataclass(frozen=True)
class SpecAugment(feedline.Augmentation):
    """Blank random runs of bands and of frames in a spectrogram (Park et al., 2019, without the time warp)."""

    frequency_masks: NonNegativeInt = 2
    """How many runs of bands."""
    max_bands: NonNegativeInt = 12
    """The widest of them. Each width is drawn evenly from 0 up to this."""
    time_masks: NonNegativeInt = 2
    """How many runs of frames."""
    max_frames: NonNegativeInt = 40
    """The longest of them."""
    max_share: feedline.Fraction = 0.2
    """A run of frames is also at most this share of the sound."""
    fill: float | None = None
    """The value of blanked cells. Unset: the spectrogram's mean."""
    field: str = "log_mel"
    """The spectrogram [frames, bands]."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        levels = example.field(self.field, feedline.Frames).value
        if levels.shape.rank != 2 or not levels.dtype.is_floating:
            raise feedline.ConfigError(f"must hold floats [frames, bands], but is {levels.shape}.", "field")
        frames, bands = tf.unstack(tf.shape(levels))
        longest = tf.minimum(tf.cast(tf.cast(frames, tf.float32) * self.max_share, tf.int32), self.max_frames)
        in_time = _runs(rng, self.time_masks, longest, frames)
        in_frequency = _runs(rng, self.frequency_masks, tf.minimum(self.max_bands, bands), bands)
        fill = tf.reduce_mean(levels) if self.fill is None else tf.constant(self.fill, levels.dtype)
        masked = tf.where(in_time[:, None] | in_frequency, fill, levels)
        return example.set(**{self.field: tf.ensure_shape(masked, levels.shape)})


def _runs(rng: feedline.Rng, count: int, longest: Any, length: Any) -> tf.Tensor:
    """bool [length]: the entries that lie in any of `count` random runs."""
    widths = rng.integer(0, longest + 1, [count])
    starts = tf.cast(rng.uniform(shape=[count]) * tf.cast(length - widths + 1, tf.float32), tf.int32)
    places = tf.range(length)[:, None]
    return tf.reduce_any((places >= starts) & (places < starts + widths), 1)

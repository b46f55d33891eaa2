"""Sound, and features that run beside it at another rate. The axis `time` counts the sound's samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from feedline.base.tensors import dimension
from feedline.example.field import Field, Role

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example


@dataclass(frozen=True, eq=False)
class Waveform(Field):
    """float32 [samples]: one channel of sound, with full scale at -1 and 1."""

    kind: ClassVar[str] = "waveform"

    axes: tuple[str, ...] = ("time",)
    _: KW_ONLY
    role: Role = "feature"
    sample_rate: int = 16000
    """Samples in a second."""

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        samples = self.value.numpy()
        peak = float(np.abs(samples).max(initial=1e-6))
        panels[name].plot(samples, linewidth=0.4)
        panels[name].set(xlim=(0, max(_shown_samples(self, example), 1)), ylim=(-1.05 * peak, 1.05 * peak))
        panels.note(f"{name}: {len(samples) / self.sample_rate:.2f} s, peak {peak:.2f}")
        if len(samples) >= 256 and not any(each.value.shape.rank > 1 for each in example.find(Frames).values()):
            levels = np.log(np.abs(tf.signal.stft(samples, 256, 128)) + peak / 100)
            Frames(levels, hop=128).draw(f"{name} spectrogram", example, panels)


@dataclass(frozen=True, eq=False)
class Frames(Field):
    """[frames, ...]: values that run beside a waveform at a lower rate, such as a spectrogram.

    Indices and sizes on its first axis are in the waveform's samples. In an example, the waveform comes before its
    frames.
    """

    kind: ClassVar[str] = "frames"

    axes: tuple[str, ...] = ("time",)
    _: KW_ONLY
    hop: float
    """The samples from one frame to the next: frame `i` belongs to sample `i * hop`."""
    span: int | None = None
    """A frame exists where the sound has so many samples from its place on: the window's length for a plain
    spectrogram, and 0 for a centred one. With None it exists where its place lies inside the sound.
    """

    @property
    def period(self) -> int:
        """The fewest samples that hold a whole number of frames. A move by a multiple keeps the frames exact."""
        return self._hop.numerator

    def length(self, axis: str) -> Any:
        length = super().length(axis)
        return _scaled(length, self._hop) if axis == self.axes[0] else length

    def fits(self, axis: str, length: Any) -> Any:
        if axis != self.axes[0]:
            return super().fits(axis, length)
        return abs(dimension(self.value, 0) - self._count(length)) <= 1  # writers differ over the last frame

    def take(self, axis: str, indices: Any) -> Self:
        if axis != self.axes[0]:
            return super().take(axis, indices)
        # Each new frame is the old one nearest to where its sample came from.
        frames, moves = 0, tf.cast(indices, tf.int32)
        if moves.shape.rank:
            length = dimension(moves, 0)
            frames = tf.range(self._count(length))
            places = tf.minimum(_scaled(frames, self._hop), length - 1)  # a centred frame can lie past the last sample
            moves = tf.gather(moves, places) - places
        nearest = frames + (_scaled(moves, 2 / self._hop) + 1) // 2
        present = dimension(self.value, 0)
        filled = replace(self, value=super().pad({axis: tf.maximum(present, 1)}).value)
        return Field.take(filled, axis, tf.maximum(tf.minimum(nearest, present - 1), 0))

    def clip(self, axis: str, size: int) -> Self:
        return super().clip(axis, self._count(size) if axis == self.axes[0] else size)

    def pad(self, sizes: Mapping[str, int]) -> Self:
        return super().pad({axis: self._count(n) if (axis,) == self.axes[:1] else n for axis, n in sizes.items()})

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        values = self.value.numpy()
        if not (self.axes and values.size and self.value.dtype != tf.string):
            return
        if values.ndim == 1:
            panels[name].plot(np.arange(len(values)) * self.hop, values, linewidth=0.8)
        else:
            bands = values.reshape(len(values), -1).T
            panels.picture(name, bands[::-1], (len(bands), len(values) * self.hop), aspect="auto", cmap="magma")
        panels[name].set(xlim=(0, max(_shown_samples(self, example), 1)))

    @property
    def _hop(self) -> Fraction:
        return Fraction(self.hop).limit_denominator(100_000)

    def _count(self, samples: Any) -> Any:
        """How many frames so many samples have."""
        if self.span is None:
            return -_scaled(-samples, 1 / self._hop)
        count = _scaled(samples - self.span, 1 / self._hop) + 1
        return tf.maximum(count, 0) if tf.is_tensor(count) else max(count, 0)


def _scaled(number: Any, factor: Fraction) -> Any:
    """The floor of the product, without round-off."""
    if not tf.is_tensor(number):
        return number * factor.numerator // factor.denominator
    return tf.cast(tf.cast(number, tf.int64) * factor.numerator // factor.denominator, tf.int32)


def _shown_samples(field: Field, example: Example) -> int:
    axis = field.axes[0]
    return int(example.sizes.get(axis, example.length(axis)))

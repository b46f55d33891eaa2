"""Stateless random numbers."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Turn = tuple[tuple[str, ...], int]  # a generator's path, and the number of one of its draws


def stable_hash(*parts: object) -> int:
    """A 62-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little") >> 2


class RandomnessOff(Exception):
    """Raised by a draw where random steps are off. It is how the engine learns that a step is random."""


class Rng:
    """Random numbers that depend only on the seed, the row and its epoch, the step's name and the draw's turn.

    `row` is an int64 pair that identifies the row and its epoch; None turns randomness off.
    """

    def __init__(self, seed: int = 0, row: Any = (0, 0), path: tuple[str, ...] = ()) -> None:
        self._seed, self._row, self._path = seed, row, path
        self._turn = 0
        self.drawn: list[tuple[str, tf.Tensor]] = []
        """(path, value) of every draw of this generator and its forks, for previews."""

    @property
    def enabled(self) -> bool:
        """False where randomness is off. Only a format has to ask; the engine does so for augmentations."""
        return self._row is not None

    def fork(self, name: str) -> Rng:
        """An independent generator. Its draws do not depend on how many this one makes."""
        return self._at((*self._path, name), 0, self._row)

    def _for_row(self, row: Any) -> Rng:
        """A generator in the same state, which draws what this one would for another row."""
        other = self._at(self._path, self._turn, row)
        other.drawn = []
        return other

    def spawn(self) -> Rng:
        """Like `fork`, but a new generator at each call."""
        self._turn += 1
        return self.fork(str(self._turn))

    def seed(self) -> tf.Tensor:
        """int64 [2]: a fresh seed for any of TensorFlow's stateless ops."""
        if self._row is None:
            raise RandomnessOff
        self._turn += 1
        return self._seeds([(self._path, self._turn)], shape=())

    def uniform(self, low: Any = 0.0, high: Any = 1.0, shape: Any = ()) -> tf.Tensor:
        """float32 in [low, high). Like all draws, a scalar unless `shape` is given."""
        return self._note(self._unit(shape) * (high - low) + low)

    def normal(self, mean: Any = 0.0, stddev: Any = 1.0, shape: Any = ()) -> tf.Tensor:
        """float32 from a normal distribution."""
        unit = tf.raw_ops.StatelessRandomNormal(shape=_shape(shape), seed=self.seed())
        return self._note(unit * stddev + mean)

    def integer(self, low: Any, high: Any, shape: Any = ()) -> tf.Tensor:
        """int32 from `low` up to, but without, `high`."""
        value = tf.raw_ops.StatelessRandomUniformInt(
            shape=_shape(shape), seed=self.seed(), minval=tf.cast(low, tf.int32), maxval=tf.cast(high, tf.int32)
        )
        return self._note(value)

    def chance(self, probability: Any, shape: Any = ()) -> tf.Tensor:
        """True with the given probability."""
        return self._note(self._unit(shape) < probability)

    def permutation(self, count: Any) -> tf.Tensor:
        """int32 [count]: the numbers below `count`, shuffled."""
        return self._note(tf.argsort(self._unit([count])))

    def _at(self, path: tuple[str, ...], turn: int, row: Any) -> Rng:
        other = copy.copy(self)
        other._path, other._turn, other._row = path, turn, row
        return other

    def _seeds(self, turns: Sequence[Turn], shape: Sequence[int] = (-1,)) -> tf.Tensor:
        """int64 [*shape, 2]."""
        offsets = [[stable_hash(self._seed, path, turn, half) for half in range(2)] for path, turn in turns]
        return tf.constant(np.array(offsets, np.int64).reshape(*shape, 2)) + self._row

    def _unit(self, shape: Any) -> tf.Tensor:
        return tf.raw_ops.StatelessRandomUniform(shape=_shape(shape), seed=self.seed())

    def _note(self, value: tf.Tensor) -> tf.Tensor:
        self.drawn.append((".".join(self._path), value))
        return value


def _shape(shape: Any) -> tf.Tensor:
    return tf.convert_to_tensor(shape, tf.int32)

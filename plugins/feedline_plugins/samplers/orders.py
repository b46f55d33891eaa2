"""Samplers that need no labels."""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow as tf
from pydantic import PositiveInt

import feedline

_APART = 8  # the size of a family


@dataclass(frozen=True)
class Shuffle(feedline.Sampler):
    """Each row once, in a new random order each epoch. This is the default."""


@dataclass(frozen=True)
class Sequential(feedline.Sampler):
    """Each row once, as stored."""

    def rows_at(self, places: tf.Tensor, epoch: feedline.Epoch) -> tf.Tensor:
        return epoch.rows(places)


@dataclass(frozen=True)
class Repeated(feedline.Sampler):
    """Each chosen row several times, with other draws, as DeiT trains. The repeats share one decode.

    An epoch keeps its length, and so holds only a part of the rows. Repeats are 8 places apart, so that a row is not
    mixed with its own picture.
    """

    in_runs = True

    times: PositiveInt = 3
    """How often a row comes."""

    def rows_at(self, places: tf.Tensor, epoch: feedline.Epoch) -> tf.Tensor:
        chosen = places // (_APART * self.times) * _APART + places % _APART
        return epoch.rows(epoch.shuffled(chosen, epoch.visits))

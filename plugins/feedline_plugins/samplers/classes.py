"""Samplers that go by the rows' classes."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import tensorflow as tf
from pydantic import Field, PositiveInt

import feedline

log = logging.getLogger("feedline")


@dataclass(frozen=True, kw_only=True)
class _ByClass(feedline.Sampler):
    field: str = "classes"
    """The class ids: one for the row, several, or one for each instance."""

    def _by_rarest(self, data: feedline.Survey, weights: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        """For each row, the greatest weight among its classes, or 0 without any.

        `weights` gives each class's, from how many rows have that class and how many rows there are.
        """
        if not (found := data.field(self.field, feedline.Classes)).value.shape.rank:
            _, places, counts = np.unique(ids := self._ids(data), return_inverse=True, return_counts=True)
            return np.where(ids < 0, 0, weights(counts, len(ids))[places])
        end = found.first + data.class_count(self.field)

        def present(example: feedline.Example) -> tf.Tensor:
            value = example[self.field]
            own = tf.cast(tf.where(value > 0)[:, -1], tf.int32) + found.first if found.soft else tf.reshape(value, [-1])
            return tf.minimum(tf.math.unsorted_segment_sum(tf.ones_like(own), own, end), 1)

        totals = data.total(lambda example: tf.pad(present(example), [[0, 1]], constant_values=1))
        table = weights(np.maximum(totals[:-1], 1), int(totals[-1]))
        return data.measure(lambda example: tf.reduce_max(tf.cast(present(example), tf.float64) * table))

    def _ids(self, data: feedline.Survey) -> np.ndarray:
        """Each row's one class. That of a bad record is -1."""
        if data.field(self.field, feedline.Classes).value.shape.rank:
            raise feedline.ConfigError("needs one class for each row, but there is a list of them.", "field")
        return data.measure(lambda example: example[self.field], fill=-1)


@dataclass(frozen=True)
class Balanced(_ByClass):
    """Each class equally often, or by a power of its frequency. An epoch keeps its length.

    A row's weight is 1 over the number of rows that have its class. Where it has several classes, as tags or as
    instances, the rarest of them counts. Common classes then still come more often, since they share rows with rare
    ones. A row without any class comes once. `feedline check` shows what an epoch holds.
    """

    power: feedline.Fraction = 0.0
    """A class's share of an epoch goes with its number of rows to this power. 0.5 is square-root sampling."""

    def visits(self, data: feedline.Survey) -> np.ndarray:
        weights = self._by_rarest(data, lambda counts, _: counts ** (self.power - 1.0))
        if not weights.any():
            raise feedline.ConfigError("finds no class in any row.", "field")
        return np.where(weights > 0, weights * (np.count_nonzero(weights) / weights.sum()), 1)


@dataclass(frozen=True)
class RepeatFactor(_ByClass):
    """LVIS's rule (Gupta et al. 2019): a row comes max(1, sqrt(threshold / frequency)) times, by its rarest class.

    A class's frequency is the share of rows that have it. Epochs get longer.
    """

    example_options = {"threshold": 0.9}  # noqa: RUF012

    threshold: Annotated[float, Field(gt=0, le=1)] = 0.001
    """The frequency below which a class's rows repeat."""

    def visits(self, data: feedline.Survey) -> np.ndarray:
        factors = self._by_rarest(data, lambda counts, rows: np.sqrt(self.threshold * rows / counts))
        if factors.max() <= 1:
            log.warning(f"No class is rarer than `sampler.threshold` ({self.threshold}), so no row is repeated.")
        return np.maximum(factors, 1)


@dataclass(frozen=True)
class Weighted(feedline.Sampler):
    """Rows in proportion to the value of a field. An epoch keeps its length."""

    example_options = {"field": "num_instances"}  # noqa: RUF012

    field: str = "weight"
    """One number for each row, 0 or more."""
    classes: str = "classes"
    """The class ids, if each row has one. Weights that leave a class out are refused."""

    def visits(self, data: feedline.Survey) -> np.ndarray:
        if (spec := data.field(self.field, feedline.Field).value).shape.rank or spec.dtype == tf.string:
            raise feedline.ConfigError(
                f"must be one number for each row, but is {spec.dtype.name} {spec.shape}.", "field"
            )

        def weight(example: feedline.Example) -> tf.Tensor:
            value = tf.cast(example[self.field], tf.float32)
            checks = feedline.check((value >= 0) & (value < np.inf), self.field, "{} is no weight of 0 or more.", value)
            with tf.control_dependencies(checks):
                return tf.identity(value)

        if not (weights := data.measure(weight)).any():
            raise feedline.ConfigError("is 0 in every row.", "field")
        if isinstance(found := data.fields.get(self.classes), feedline.Classes) and not found.value.shape.rank:
            ids = data.measure(lambda example: example[self.classes], fill=-1)
            for id in np.setdiff1d(ids[ids >= 0], ids[weights > 0]).tolist():
                raise feedline.ConfigError(f"is 0 in every row of the class {found.names.get(id, id)!r}.", "field")
        return weights * (len(weights) / weights.sum(dtype=float))


@dataclass(frozen=True)
class ClassesPerBatch(_ByClass):
    """Batches of a few classes with equally many rows of each, for metric learning. It is also called P×K sampling.

    The batch is that of all shards together. A class with too few rows repeats them, with other draws.
    """

    whole_batches = True
    example_options = {"classes": 1}  # noqa: RUF012

    classes: PositiveInt = 4
    """How many different classes a batch holds."""
    members: np.ndarray = feedline.derived()  # the rows, sorted by class
    bounds: np.ndarray = feedline.derived()  # where each class starts among them, and where the last ends

    def prepare(self, data: feedline.Survey) -> Self:
        ids = self._ids(data)
        members = np.argsort(ids, kind="stable").astype(np.int32)[np.count_nonzero(ids < 0) :]
        counts = np.unique(ids[members], return_counts=True)[1]
        if len(counts) < self.classes:
            raise feedline.ConfigError(f"is {self.classes}, but the data has only {len(counts)} classes.", "classes")
        return replace(self, members=members, bounds=np.cumsum([0, *counts]))

    def rows_at(self, places: tf.Tensor, epoch: feedline.Epoch) -> tf.Tensor:
        each, rest = divmod(epoch.batch_size, self.classes)
        if rest:
            raise feedline.ConfigError(f"must divide the {epoch.batch_size} rows of a step.", "classes")
        batch, place = places // epoch.batch_size, places % epoch.batch_size
        chosen, bounds = epoch.shuffled(place // each, len(self.bounds) - 1, batch), epoch.table(self.bounds)
        first, end = tf.gather(bounds, chosen), tf.gather(bounds, chosen + 1)
        member = epoch.shuffled(place % each % (end - first), end - first, batch, chosen)
        return tf.gather(epoch.table(self.members), first + member)

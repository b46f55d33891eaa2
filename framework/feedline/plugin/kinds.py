"""The kinds of plugin. Each is a frozen dataclass whose fields are its options and whose docstring is its page.

The kind `Source` stands with the rest of its subject, in `feedline.data.source`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf

from feedline.base.rng import RandomnessOff, Rng
from feedline.config.settings import Fraction
from feedline.errors import ConfigError, PluginError, unknown
from feedline.example.example import Example

if TYPE_CHECKING:
    import keras

    from feedline.base.panels import Panels
    from feedline.data.schema.stored_keys import StoredKey
    from feedline.engine.plan.epoch import Epoch
    from feedline.engine.plan.survey import Survey
    from feedline.pipeline import Pipeline
    from feedline.plugin.conversion import Conversion
    from feedline.plugin.record import Record

Tensors = dict[str, tf.Tensor]
"""Tensors by name, as a batch's features and its labels are."""


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", name).lower()


@dataclass(frozen=True)
class Plugin:
    """What all kinds of plugin share. A plugin holds plain Python and NumPy values, never tensors."""

    kind: ClassVar[str]
    name: ClassVar[str]
    """What configs call it. Unless the class says otherwise, its own name in snake case."""
    example_options: ClassVar[Mapping[str, Any] | None] = None
    """Options for the test kit and the matrix, where the defaults do not work or do nothing."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = snake_case(cls.__name__)

    def prepare(self, data: Survey) -> Self:
        """The plugin with whatever it must learn from the data or from files filled in. Called once, at build time."""
        return self


@dataclass(frozen=True)
class Format(Plugin):
    """Turns a record into an example."""

    kind: ClassVar[str] = "format"
    id_keys: ClassVar[tuple[str, ...]] = ()
    """The record's text keys that identify it. The first one that is not empty counts."""

    def __call__(self, record: Record) -> Example:
        """The record's fields. It runs in a graph, and declares a record bad with `feedline.check`."""
        raise NotImplementedError

    def source_id(self, record: Record) -> tf.Tensor:
        """The record's identity in error messages and for `data.split`, or "" if it has none."""
        found = tf.constant("")
        if self.id_keys:
            texts = record.parse(dict.fromkeys(self.id_keys, tf.io.FixedLenFeature([], tf.string, "")))
            for key in reversed(self.id_keys):
                found = tf.where(texts[key] == "", found, texts[key])
        return found

    def rows(self, record: Record) -> tf.Tensor | None:
        """How many rows the record gives, if not always one. `record.part` then says which is wanted."""
        return None

    def reads(self, name: str) -> bool:
        """Whether it may read such a field of the data, as `masks`. An importer need not make one that it does not."""
        return type(self).__call__ is not Format.__call__

    def lists_only(self, axis: str) -> bool:
        """Whether a row never has more entries on this axis than its record lists. That may spare a pass over all."""
        return False

    def with_labels(self, names: Collection[str]) -> Self:
        """The prepared format, reading too those of a target's or a metric's `extra_labels` that the data has."""
        return self

    def samples(self, count: int, random: np.random.Generator) -> Iterable[bytes]:
        """Serialised records that a model can learn from, for the demo, the test kit and the matrix."""
        raise ConfigError(f"must be set, since the format {self.name!r} makes no demo records.", "data.files")

    @classmethod
    def draft(cls, keys: list[StoredKey], records: int) -> dict[str, Any] | None:
        """For `feedline inspect`: an experiment that reads the keys found in so many records, if the format can."""
        return None


@dataclass(frozen=True, kw_only=True)
class Augmentation(Plugin):
    """Changes an example. A step that draws from its `rng` is random, and evaluation runs `evaluate` in its place."""

    kind: ClassVar[str] = "augmentation"
    relabels: ClassVar[bool] = False
    """True if it changes which classes there are, and moves nothing. The labels for metrics pass through it too."""

    p: Fraction = 1.0
    """The probability that the step is applied."""
    epochs: tuple[int, int | None] | None = None
    """[first, end]: apply it in training only, from epoch `first` and before epoch `end` (null: for ever).
    A negative number counts from the end of the run."""
    only: Literal["train", "eval"] | None = None
    """Apply it in this mode alone."""
    view: str | list[str] | None = None
    """With several cameras: the views to apply it to, one after the other, or `all`."""

    def __call__(self, example: Example, rng: Rng) -> Example:
        """The changed example. It runs in a graph, and takes all its random numbers from `rng`."""
        raise NotImplementedError

    def evaluate(self, example: Example) -> Example:
        """What a random step does where randomness is off, such as reaching the same size."""
        return example

    def rows(self, example: Example) -> tf.Tensor | None:
        """How many rows the example gives, if not always one; 0 filters it out. See `example.row.part`."""
        return None

    def examples_per_row(self) -> int:
        """How many examples' instances the step can put into one."""
        return 1

    def wants_siblings(self) -> bool:
        """Whether `example.partner` gives it the rows that training has next to this one, and not any of the dataset.

        That is much faster, since those rows are made anyway.
        """
        return False

    def apply(self, example: Example, rng: Rng) -> Example:
        """Run the step as the engine does: with `p`, `epochs`, `only` and `view`."""
        if self.only not in (None, "train" if example.row.training else "eval") or self.p == 0:
            return example
        if example.row.siblings != self.wants_siblings():
            example = replace(example, row=replace(example.row, siblings=self.wants_siblings()))
        if self.view is None:
            return self._apply(example, rng)
        names = list(example.views) if self.view == "all" else [self.view] if isinstance(self.view, str) else self.view
        active = example.view
        for name in names:
            if name not in example.views:
                raise ConfigError(unknown("view", name, example.views), "view")
            example = self._apply(replace(example, view=name), rng.fork(name))
        return replace(example, view=active)

    def _apply(self, example: Example, rng: Rng) -> Example:
        try:
            active = True if self.p == 1 else rng.fork("p").chance(self.p)
            if self.epochs is not None:
                if not example.row.training:
                    return self.evaluate(example)
                first, end = (_from_start(each, example.row.run_epochs) for each in self.epochs)
                epoch = tf.cast(example.row.epoch, tf.int64)
                active = tf.logical_and(active, (epoch >= first) & (True if end is None else epoch < end))
            return example.when(active, lambda example: require_example(self(example, rng)))
        except RandomnessOff:
            return self.evaluate(example)


@dataclass(frozen=True)
class Padding(Plugin):
    """Gives every variable axis a static size, through `example.fit`."""

    kind: ClassVar[str] = "padding"

    def __call__(self, example: Example, rng: Rng) -> Example:
        """The example after `example.fit` on each axis of varying length. `rng` works in evaluation too."""
        raise NotImplementedError

    def buckets(self, data: Survey) -> tuple[list[Padding], np.ndarray] | None:
        """For several static shapes: a policy for each bucket, and each row's bucket."""
        return None

    def image_size(self) -> tuple[int, int] | None:
        """Of one bucket's policy: what its rows' augmentations get in place of the config's `image_size`."""
        return None

    def must_fit(self) -> Mapping[str, str]:
        """The axes that it may not clip, each with the option that would state a size. A longer row ends the run."""
        return {}


@dataclass(frozen=True)
class Target(Plugin):
    """Makes what a model learns from. Compact, ragged work goes in `__call__`, and dense work in `finish`."""

    kind: ClassVar[str] = "target"
    extra_labels: ClassVar[tuple[str, ...]] = ()
    """Labels that it heeds where the data has them, such as `is_crowd`. The batch gets them only if the format's
    options say so."""

    def __call__(self, example: Example) -> Example:
        """One padded example with labels added or changed. It runs in the dataset, before batching."""
        return example

    def unrendered(self) -> tuple[str, ...]:
        """The fields that `__call__` gets as they wait, since it reads few of their pixels, if any. See `Masks.at`."""
        return ()

    def finish(self, features: Tensors, labels: Tensors) -> tuple[Tensors, Tensors]:
        """A whole batch, each tensor [B, ...], with features or labels added or changed.

        XLA compiles it, for the dataset or for the train step. Text is not passed in.
        """
        return features, labels

    def normalizes(self, features: Collection[str]) -> Mapping[str, tuple[Any, Any]]:
        """The mean and std for each of these features, if all that `finish` does is `(values - mean) / std` on those.

        With `finish=device`, PyTorch then does it on its own device.
        """
        return {}

    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """From a batch of predictions, named and shaped like this target's labels, back to plain labels."""
        raise NotImplementedError(f"the target {self.name!r} has no decoder")

    def draw(self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: Panels) -> None:
        """Show one finished row in a preview."""


@dataclass(frozen=True)
class Sampler(Plugin):
    """Decides which rows an epoch of training holds, and their order. Evaluation never uses it.

    Write `visits` alone to choose the rows, and `rows_at` to order them. Its `prepare` sees the labels as the steps
    that filter, split or relabel rows leave them.
    """

    kind: ClassVar[str] = "sampler"
    whole_batches: ClassVar[bool] = False
    """True if it decides which rows share a batch. An epoch is then rounded up to whole batches."""
    in_runs: ClassVar[bool] = False
    """True if a row often comes again within a few places, so that its decoded picture is worth keeping."""

    def visits(self, data: Survey) -> np.ndarray | None:
        """[rows]: how often an epoch holds each row on average, or None for once. Their sum is the epoch's length."""
        return None

    def rows_at(self, places: tf.Tensor, epoch: Epoch) -> tf.Tensor:
        """The row at each of these places of an epoch, both int64. It runs in a graph, on places of any shape."""
        return epoch.rows(epoch.shuffled(places, epoch.visits))


@dataclass(frozen=True)
class Importer(Plugin):
    """Reads a dataset of labelled files: in place as `data.files`, or for `feedline convert`, whose flags are its
    options."""

    kind: ClassVar[str] = "importer"
    precedence: ClassVar[int] = 0
    """Of the sources and importers that recognise a path, the one with the highest reads it. A tie is refused."""

    def __call__(self, source: Path) -> Conversion:
        """The records of the dataset in this file or folder."""
        raise NotImplementedError

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        """Whether this file or folder is its to read, so that `data.source` need not name it. It must be quick."""
        return False

    def find_splits(self, source: Path) -> Mapping[str, tuple[Importer, Path]]:
        """For each split that the data states, the importer and SOURCE that give it; or under "" those for all."""
        return {"": (self, source)}

    def for_format(self, format: Format) -> Self | None:
        """Read in place, an importer may leave out labels that take long to make and that the format does not read.

        None says that it has nothing for this format. Another importer that recognises the data then reads it.
        """
        return self

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        """The values that a `Path` in a record stands for. `labels` is the serialised rest of that record."""
        return {key: path.read_bytes()}


@dataclass(frozen=True)
class Model(Plugin):
    """A network and its loss, for `feedline train`."""

    kind: ClassVar[str] = "model"
    default_metrics: ClassVar[Mapping[str, Any]] = {}
    """What it is scored by where the config names no metrics, written like `train.metrics`."""

    def build(self, pipe: Pipeline) -> keras.Model:
        """A Keras model from a dict of features to a dict of predictions."""
        raise NotImplementedError

    def loss(self, labels: Tensors, predictions: Tensors) -> tf.Tensor:
        """float32 [B]: each row's loss. It must be finite on filler rows, which are all zeros."""
        raise NotImplementedError

    def decode(self, outputs: Tensors) -> Tensors:
        """A batch of the network's outputs, named and shaped like labels: a target's, for its decoder, or plain ones.

        Class ids may be given as a score for each id, on one more axis. Only what is written in ops can be exported.
        """
        return outputs


@dataclass(frozen=True)
class Metric(Plugin):
    """Scores predictions. Its `prepare` sees the data as the format gives it."""

    kind: ClassVar[str] = "metric"
    extra_labels: ClassVar[tuple[str, ...]] = ()
    """Labels that it heeds where the records have them, but that a format may read only on request."""

    def __call__(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> Any:
        """What to keep of one real row. Both are in source pixels, without a batch axis.

        `predictions` are decoded. If they hold `num_instances`, then `scores` and those named after a field on the axis
        `instances` are cut to that length. `labels` are those of the row's whole record, without padding, with its
        `record` number, the `part` of it that the format made this row of, and `source_size` (height, width).
        """
        raise NotImplementedError

    def result(self, rows: Sequence[Any]) -> Mapping[str, float]:
        """Figures by name, from what was kept of every row."""
        raise NotImplementedError


def _from_start(epoch: int | None, count: int | None) -> Any:
    if epoch is None or epoch >= 0:
        return epoch
    if count is None:
        problem = "counts from the end of the run, whose length is not stated. Set `train.epochs` or `run_epochs`."
        raise ConfigError(problem, "epochs")
    return count + epoch


def require_example(result: object) -> Example:
    if not isinstance(result, Example):
        remedy = " Is `return` missing?" * (result is None)
        raise PluginError(f"must return an Example, not {type(result).__name__}.{remedy}")
    return result


KINDS = ("source", "format", "augmentation", "padding", "target", "sampler", "importer", "model", "metric")

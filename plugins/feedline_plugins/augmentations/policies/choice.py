"""Steps that hold other steps."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat, NonNegativeInt

import feedline

_SAMPLE_STEPS: dict[str, Any] = {"steps": {"rotate": {}, "hue": {}, "blur": {}}}


@dataclass(frozen=True)
class _Holder(feedline.Augmentation):
    steps: feedline.Steps
    """A chain, written like `augment`. Each step's own `p` still applies."""

    example_options = _SAMPLE_STEPS

    def __post_init__(self) -> None:
        if not self.steps:
            raise feedline.ConfigError("needs at least one step.", "steps")
        for key, step in self.steps.items():
            if type(step).rows is not feedline.Augmentation.rows:
                raise feedline.ConfigError("decides which rows exist, so it cannot be inside a step.", f"steps.{key}")

    def prepare(self, data: feedline.Survey) -> Self:
        steps = {}
        for key, step in self.steps.items():
            with feedline.under_key(f"steps.{key}"):
                steps[key] = step.prepare(data)
        return replace(self, steps=steps)

    def examples_per_row(self) -> int:
        return math.prod(step.examples_per_row() for step in self.steps.values())

    def wants_siblings(self) -> bool:
        return any(step.wants_siblings() for step in self.steps.values())

    def run(self, example: feedline.Example, rng: feedline.Rng, chosen: list[Any]) -> feedline.Example:
        for (key, step), active in zip(self.steps.items(), chosen, strict=True):
            with feedline.under_key(f"steps.{key}"):
                example = example.when(active, lambda each: step.apply(each, rng.fork(key)))  # noqa: B023
        return example


def _evaluated(step: feedline.Augmentation, example: feedline.Example) -> feedline.Example:
    """An inner step's `evaluate`, unless its `p` or `only` turns the step off."""
    off = step.p == 0 or step.only == ("eval" if example.row.training else "train")
    return example if off else step.evaluate(example)


@dataclass(frozen=True)
class Sequence(_Holder):
    """Several steps as one, to share a `p` or `epochs`, or to be one choice of `one_of`."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        return self.run(example, rng, [True] * len(self.steps))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        for step in self.steps.values():
            example = _evaluated(step, example)
        return example


@dataclass(frozen=True)
class OneOf(_Holder):
    """Apply one of the steps. Evaluation does what the first does there in place of its draws."""

    weights: dict[str, NonNegativeFloat] = field(default_factory=dict)
    """How likely each step is, by its key. Unlisted steps have 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in self.weights:
            if key not in self.steps:
                raise feedline.ConfigError(feedline.unknown("step", key, self.steps), "weights")
        if not any(self.weights.get(key, 1) for key in self.steps):
            raise feedline.ConfigError("cannot all be 0.", "weights")

    def examples_per_row(self) -> int:
        return max(step.examples_per_row() for step in self.steps.values())

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        limits = np.cumsum([0, *(self.weights.get(key, 1) for key in self.steps)])
        limits, drawn = (limits / limits[-1]).astype(np.float32), rng.uniform()
        return self.run(example, rng, tf.unstack((drawn >= limits[:-1]) & (drawn < limits[1:])))

    def evaluate(self, example: feedline.Example) -> feedline.Example:
        return _evaluated(next(iter(self.steps.values())), example)


@dataclass(frozen=True)
class SomeOf(_Holder):
    """Apply some of the steps, each at most once, in the order in which they are written."""

    count: NonNegativeInt | tuple[NonNegativeInt, NonNegativeInt] = 2
    """How many, or a range."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.max(self.count) > len(self.steps):
            raise feedline.ConfigError(f"is more than the {len(self.steps)} steps.", "count")

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        count = rng.integer(np.min(self.count), np.max(self.count) + 1)
        return self.run(example, rng, tf.unstack(rng.permutation(len(self.steps)) < count, len(self.steps)))

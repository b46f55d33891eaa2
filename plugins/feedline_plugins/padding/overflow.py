"""What all padding policies do with an axis once they know its size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import tensorflow as tf
from pydantic import PositiveInt

import feedline

CANVAS_AXES = ("height", "width")
Keep = Literal["first", "largest", "random"]


@dataclass(frozen=True)
class _Sized(feedline.Padding):
    max_instances: PositiveInt | None = None
    """The size of the axis `instances`. Unset: from the data."""
    sizes: dict[str, PositiveInt] = field(default_factory=dict)
    """Stated sizes of other axes, such as `points` or `time`."""
    overflow: Literal["clip", "error"] | None = field(default=None, metadata={"former_default": "clip"})
    """What happens to a longer axis: it is clipped and counted, or its record is a fault. Unset: a stated size clips,
    and a row that outgrows a size from the data ends the run."""
    keep: Keep | dict[str, Keep] = "first"
    """Which instances clipping keeps: the first, those with the largest boxes, or a random subset. They stay in
    their order. Other axes keep their first entries, unless rules are given by axis, as in `{points: random}`."""
    measured: Mapping[str, int] | None = feedline.derived()  # the sizes that the data decided

    def must_fit(self) -> dict[str, str]:
        return {} if self.overflow else {axis: self._option(axis) for axis in self.measured or ()}

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        rules = self.keep if isinstance(self.keep, dict) else {"instances": self.keep}
        for axis in self.keep if isinstance(self.keep, dict) else ():
            if axis not in example.axes:
                raise feedline.ConfigError(feedline.unknown("axis", axis, example.axes), "keep")
        sizes = self._sizes(example)
        # The canvas comes first, since cutting it can drop instances.
        for axis in sorted(sizes, key=lambda axis: axis not in CANVAS_AXES):
            size, length = sizes[axis], example.length(axis)
            if self.overflow == "error":
                remedy = "Raise that, or set `padding.overflow=clip`."
                feedline.check(
                    length <= size, axis, f"it has {{}} {axis}, but `padding` allows {size}. {remedy}", length
                )
            elif (rule := rules.get(axis, "first")) != "first":
                merit = _areas(example, axis) if rule == "largest" else rng.fork(axis).uniform(shape=[length])
                kept = tf.minimum(length, size)
                chosen = tf.sort(tf.math.top_k(merit, kept).indices)
                example = example.take(axis, chosen).count(f"clipped_{axis}", length - kept)
            example = example.fit(axis, size)
        return example

    def _option(self, axis: str) -> str:
        return "max_instances" if axis == "instances" else f"sizes.{axis}"

    def _sizes(self, example: feedline.Example) -> dict[str, int]:
        if self.max_instances and "instances" in example.axes:
            return {"instances": self.max_instances, **self.sizes}
        return self.sizes


def fitted(example: feedline.Example, axis: str, stated: int | None, usual: int, option: str) -> feedline.Example:
    """For a target that sizes an axis by its `option`. Only a stated size may clip."""
    if stated is None:
        problem = f"it has {{}} entries on this axis, but the target has room for {usual}. Raise its `{option}`."
        feedline.check(example.length(axis) <= usual, axis, problem, example.length(axis))
    return example.fit(axis, stated or usual)


def _areas(example: feedline.Example, axis: str) -> tf.Tensor:
    for name, found in example.find(feedline.Planar).items():
        if found.has_outline and found.axes == (axis,):
            return tf.reduce_prod(example.field(name, feedline.Planar).sides(), -1)
    raise feedline.ConfigError(f"`largest` needs boxes on the axis {axis!r}. Choose `first` or `random`.", "keep")

"""Sizes that the data decides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.overflow import CANVAS_AXES, _Sized


@dataclass(frozen=True)
class Fit(_Sized):
    """Pad each variable axis to the smallest size that clips nothing, unless its size is stated.

    Sizes come from one cached pass over the labels, with random steps off. `instances` and `points` grow to hold
    what steps such as `mosaic` put together. What another random step makes longer needs a stated size.
    """

    # The matrix puts it after any random step, and some of those need a stated size.
    example_options: ClassVar[Mapping[str, Any] | None] = {"overflow": "clip"}

    multiple: PositiveInt = 8
    """Sizes from the data are rounded up to a multiple of this."""

    def prepare(self, data: feedline.Survey) -> Self:
        stated = {*self.sizes, "instances"} if self.max_instances else set(self.sizes)
        axes = [axis for axis in self._open_axes(data) if axis not in stated]
        longest = dict(zip(axes, lengths(data, axes).max(0) if axes else (), strict=True))
        if "instances" in longest and data.settings.training:  # a random crop may keep more than evaluation's does
            longest["instances"] = max(longest["instances"], data.longest("instances")["instances"])
        if "points" in longest:  # pasted objects bring theirs
            longest["points"] *= data.examples_per_row
        return replace(self, measured={axis: self._rounded(length) for axis, length in longest.items()})

    def _sizes(self, example: feedline.Example) -> dict[str, int]:
        return {**super()._sizes(example), **(self.measured or {})}

    def _rounded(self, length: int) -> int:
        return max(-(-int(length) // self.multiple), 1) * self.multiple

    def _open_axes(self, data: feedline.Survey) -> list[str]:
        pairs = (zip(found.axes, found.value.shape, strict=False) for found in data.fields.values())
        axes = list(dict.fromkeys(axis for each in pairs for axis, length in each if length is None))
        with suppress(feedline.ConfigError):
            data.canvas  # noqa: B018  (it raises unless the canvas is static)
            return axes
        return [*axes, *CANVAS_AXES] if has_one_view(data) else axes


def has_one_view(data: feedline.Survey) -> bool:
    return len({getattr(found, "view", None) for found in data.fields.values() if found.waits} - {None}) == 1


def lengths(data: feedline.Survey, axes: Sequence[str]) -> np.ndarray:
    """[rows, axes]: the room that each row needs."""
    measured = data.measure(lambda example: tf.stack([example.length(axis) for axis in axes]))
    return measured * np.array([data.examples_per_row if axis == "instances" else 1 for axis in axes])

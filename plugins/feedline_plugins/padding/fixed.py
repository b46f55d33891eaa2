"""Sizes that the config states."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pydantic import PositiveInt

import feedline


@dataclass(frozen=True)
class Fixed(feedline.Padding):
    """Pad or clip each named axis to a stated size."""

    max_instances: PositiveInt = 100
    """The size of the axis `instances`."""
    sizes: dict[str, PositiveInt] = field(default_factory=dict)
    """The sizes of other axes, such as `points` or `time`."""
    overflow: Literal["clip", "error"] = "clip"
    """What happens to a longer axis: it is clipped and counted, or its record is a fault."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        instances = {"instances": self.max_instances} if "instances" in example.axes else {}
        for axis, size in (instances | self.sizes).items():
            if self.overflow == "error":
                problem = (
                    f"it has {{}} {axis}, but `padding` allows {size}. Raise that, or set `padding.overflow=clip`."
                )
                feedline.check(example.length(axis) <= size, axis, problem, example.length(axis))
            example = example.fit(axis, size)
        return example

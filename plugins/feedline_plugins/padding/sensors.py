"""Fixed sizes for a rig of lidars and cameras."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.fixed import Fixed
from feedline_plugins.padding.overflow import CANVAS_AXES, _Sized


@dataclass(frozen=True)
class Sensors(Fixed):
    """Like `fixed`, with a size for the points and one for all cameras. Sizes of parts that are not read are unused."""

    max_points: PositiveInt | None = field(default=None, metadata={"former_default": 128500})
    """The size of the axis `points`. Unset: 128500, or more if the data needs it."""
    canvas: feedline.Size | None = None
    """[height, width] to which pictures are padded or cut, at the bottom and right, unless a step fixed their size."""
    usual: dict[str, PositiveInt] = field(default_factory=dict)
    """A rig's `instances`, `points`, `height` and `width`, for the options above that are unset. These never clip: the
    first two grow where the data needs more, and a larger picture ends the run."""

    def __post_init__(self) -> None:
        for axis in self.usual.keys() - set(axes := ("instances", "points", *CANVAS_AXES)):
            raise feedline.ConfigError(feedline.unknown("axis", axis, axes), "usual")

    def prepare(self, data: feedline.Survey) -> Self:
        measured, canvas = dict(super().prepare(data).measured or {}), self.canvas
        if canvas is None and "height" in self.usual and "width" in self.usual:
            measured["height"], measured["width"] = canvas = self.usual["height"], self.usual["width"]
        # `measured` counts. Stored resume states name a rig's sizes by the other options.
        instances, points = (
            self.max_instances or self.usual.get("instances"),
            self.max_points or self.usual.get("points"),
        )
        return replace(self, measured=measured, max_instances=instances, max_points=points, canvas=canvas, usual={})

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        active = example.view
        for view in dict.fromkeys(image.view for image in example.find(feedline.Raster).values() if image.view):
            if self.canvas and not all(isinstance(side, int) for side in example.views[view].size):
                policy = _Sized(sizes=dict(zip(CANVAS_AXES, self.canvas, strict=True)), overflow=self.overflow)
                example = policy(replace(example, view=view), rng)
        return super().__call__(replace(example, view=active), rng)

    def _option(self, axis: str) -> str:
        return "canvas" if axis in CANVAS_AXES else f"max_{axis}"

    def _least(self) -> dict[str, int]:
        least = super()._least() | ({} if self.max_points or "points" in self.sizes else {"points": 128500})
        return {axis: self.usual.get(axis, size) for axis, size in least.items()}

    def _sizes(self, example: feedline.Example) -> dict[str, int]:
        stated = {"points": self.max_points} if self.max_points and "points" in example.axes else {}
        return stated | super()._sizes(example)

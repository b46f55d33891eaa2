"""Fixed sizes for a rig of lidars and cameras."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.fixed import Fixed
from feedline_plugins.padding.overflow import CANVAS_AXES, _Sized


@dataclass(frozen=True)
class Sensors(Fixed):
    """Like `fixed`, with a size for the points and one for all cameras. Sizes of parts that are not read are unused."""

    max_points: PositiveInt = 128500
    """The size of the axis `points`."""
    canvas: feedline.Size | None = None
    """[height, width] to which pictures are padded or cut, at the bottom and right, unless a step fixed their size."""

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        active = example.view
        for view in dict.fromkeys(image.view for image in example.find(feedline.Raster).values() if image.view):
            if self.canvas and not all(isinstance(side, int) for side in example.views[view].size):
                policy = _Sized(sizes=dict(zip(CANVAS_AXES, self.canvas, strict=True)), overflow=self.overflow)
                example = policy(replace(example, view=view), rng)
        return super().__call__(replace(example, view=active), rng)

    def _sizes(self, example: feedline.Example) -> dict[str, int]:
        return ({"points": self.max_points} if "points" in example.axes else {}) | super()._sizes(example)

"""A map for each keypoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveInt

import feedline
from feedline_plugins.targets.decoders import numpy_if_eager
from feedline_plugins.targets.pose.codec import labelled, predicted
from feedline_plugins.targets.pose.gaussians import GaussianCodec, peaks


@dataclass(frozen=True)
class Heatmaps(GaussianCodec):
    """`heatmaps` [B, rows, columns, K]: a Gaussian of height 1 for each labelled keypoint, and `keypoints_weights`."""

    size: PositiveInt | feedline.Size | None = None
    """[rows, columns], or one number for both. Unset: the image's size over `stride`."""
    stride: PositiveInt = 4
    """The pixels to a cell, where `size` is unset."""
    stacks: PositiveInt | None = None
    """Repeat the maps for intermediate losses, as [B, stacks, rows, columns, K]. `decode` reads the last."""
    masked: bool = True
    """Leave the map of an unlabelled or cut-off point empty. False draws its Gaussian, or the tail of it."""

    @property
    def grid(self) -> tuple[int, int]:
        if self.size is None:
            return -(-self.canvas[0] // self.stride), -(-self.canvas[1] // self.stride)
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    def encode(self, labels: feedline.Tensors) -> feedline.Tensors:
        return {"heatmaps": self.stacked(self.maps(labels, np.array(self.sigma, np.float32)))}

    def maps(self, labels: feedline.Tensors, sigma: Any) -> tf.Tensor:
        across, down = self.profiles(labels["keypoints"], sigma)
        down = down * labelled(labels)[:, None] if self.masked else down
        return down[:, :, None] * across[:, None]

    def stacked(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.tile(maps[:, None], [1, self.stacks, 1, 1, 1]) if self.stacks else maps

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        maps = predicted(predictions, "heatmaps", (*self.grid, self.count))
        cells, scores = peaks(tf.transpose(maps, [0, 3, 1, 2]), self.blur_radius)
        return {"keypoints": self.pixels(cells), "scores": scores}

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        for name in filter(labels.__contains__, ("heatmaps", "background_heatmaps")):
            maps = labels[name][-1] if self.stacks else labels[name]
            panels.picture(name, maps.max(-1), self.canvas, cmap="magma", vmin=0, vmax=1)

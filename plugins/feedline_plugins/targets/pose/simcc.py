"""A classification along each axis."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

import feedline
from feedline_plugins.targets.decoders import numpy_if_eager
from feedline_plugins.targets.pose.codec import labelled, predicted
from feedline_plugins.targets.pose.gaussians import GaussianCodec, Sigma, peaks


@dataclass(frozen=True, kw_only=True)
class Simcc(GaussianCodec):
    """SimCC (Li et al., 2022): Gaussians `simcc_x` [B, K, columns] and `simcc_y` [B, K, rows], and `keypoints_weights`.

    `decode` takes probabilities, not logits.
    """

    sigma: Sigma = 6.0
    """The standard deviation in cells: one value, or one for each keypoint."""
    ratio: PositiveFloat = 2.0
    """The cells to a pixel."""
    normalize: bool = True
    """Scale each Gaussian to an area of 1. False: to a height of 1."""

    @property
    def grid(self) -> tuple[int, int]:
        return max(round(self.canvas[0] * self.ratio), 1), max(round(self.canvas[1] * self.ratio), 1)

    def encode(self, labels: feedline.Tensors) -> feedline.Tensors:
        sigma = np.array(self.sigma, np.float32)
        height = labelled(labels)[:, None] / (sigma * math.sqrt(2 * math.pi) if self.normalize else 1)
        x, y = (tf.transpose(profile * height, [0, 2, 1]) for profile in self.profiles(labels["keypoints"], sigma))
        return {"simcc_x": x, "simcc_y": y}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        (x, x_scores), (y, y_scores) = (
            peaks(predicted(predictions, name, (self.count, length))[..., None, :], self.blur_radius)
            for name, length in zip(("simcc_x", "simcc_y"), self.grid[::-1], strict=True)
        )
        return {
            "keypoints": self.pixels(tf.stack([x[..., 0], y[..., 0]], -1)),
            "scores": tf.minimum(x_scores, y_scores),
        }

    def draw(
        self, features: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], panels: feedline.Panels
    ) -> None:
        if "simcc_x" in labels and "simcc_y" in labels:
            panels.picture("simcc", labels["simcc_y"].T @ labels["simcc_x"], self.canvas, cmap="magma")

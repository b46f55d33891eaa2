"""Gaussians on a grid of cells, and the way from a peak back to their centre."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt, PositiveFloat

import feedline
from feedline_plugins.targets.pose.codec import KeypointCodec

Sigma = PositiveFloat | tuple[PositiveFloat, ...]


@dataclass(frozen=True, kw_only=True)
class GaussianCodec(KeypointCodec):
    sigma: Sigma = 2.0
    """The standard deviation in cells: one value, or one for each keypoint."""
    rounded: bool = False
    """Move the centre to the nearest cell, so that the peak is exactly 1. That loses up to half a cell."""
    half_pixel: bool = True
    """Cell i stands for the middle of its pixels, so that a mirrored picture has the mirrored target. False: for their
    top-left corner, as in MSRA, DARK, SimCC, MARS and the hourglass reader."""
    blur_radius: NonNegativeInt = 5
    """The radius in cells of the blur with which `decode` steadies a prediction."""

    @property
    @abstractmethod
    def grid(self) -> tuple[int, int]:
        """The rows and columns of cells."""

    def prepare(self, data: feedline.Survey) -> Self:
        prepared = super().prepare(data)
        if np.size(self.sigma) not in (1, prepared.count):
            raise feedline.ConfigError(f"has {np.size(self.sigma)} values for {prepared.count} keypoints.", "sigma")
        return prepared

    def centers(self, points: tf.Tensor) -> tf.Tensor:
        """From pixels [..., 2] to cells."""
        cells = points * (self.grid[::-1] / self.extent).astype(np.float32) - self.half_pixel / 2
        return tf.round(cells) if self.rounded else cells

    def profiles(self, points: tf.Tensor, sigma: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The Gaussians of points [..., K, 2] along x and y: [..., columns, K] and [..., rows, K]."""
        x, y = (
            tf.exp(-0.5 * tf.square((center - tf.range(length, dtype=tf.float32)[:, None]) / sigma))
            for center, length in zip(
                tf.unstack(self.centers(points)[..., None, :, :], axis=-1), self.grid[::-1], strict=True
            )
        )
        return x, y

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        """The inverse of `centers`."""
        return ((cells + self.half_pixel / 2) * self.extent / self.grid[::-1]).astype(np.float32)


def peaks(maps: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The place [..., 2] (column, row) and height of the peak of each map [..., rows, columns].

    This is DARK (Zhang et al., 2020): blur, take the logarithm, and make one Newton step from the highest cell.
    """
    flat = maps.reshape(*maps.shape[:-2], -1)
    row, column = np.unravel_index(flat.argmax(-1), maps.shape[-2:])
    (y, down), (x, across) = _windows(row, maps.shape[-2], radius), _windows(column, maps.shape[-1], radius)
    log = np.log(np.maximum(down @ maps @ across.swapaxes(-1, -2), 1e-10))
    dx, dy = (log[..., 1, 2] - log[..., 1, 0]) / 2, (log[..., 2, 1] - log[..., 0, 1]) / 2
    dxy = (log[..., 2, 2] - log[..., 2, 0] - log[..., 0, 2] + log[..., 0, 0]) / 4
    # An axis that is too short to show a curvature is given one, so that the other is still refined.
    dxx = log[..., 1, :] @ [1, -2, 1] - (maps.shape[-1] < 3)
    dyy = log[..., :, 1] @ [1, -2, 1] - (maps.shape[-2] < 3)
    determinant = dxx * dyy - dxy**2
    summit = (dxx < 0) & (determinant > 1e-12)
    step = np.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], -1) / np.where(summit, determinant, 1)[..., None]
    highest = np.stack([column, row], -1)
    refined = np.clip(np.stack([x, y], -1) + step, highest - 1, highest + 1)
    return np.where(summit[..., None], refined, highest), flat.max(-1)


def _windows(peak: np.ndarray, length: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """A cell next to the peak, and the weights [..., 3, length] that blur it and its two neighbours.

    Near a border the blur narrows: padding the map instead would pull the peak inwards.
    """
    if length < 3:
        return peak, np.eye(length)[np.stack([peak] * 3, -1)]
    middle = np.clip(peak, 1, length - 2)
    reach = np.minimum(np.minimum(middle - 1, length - 2 - middle), radius)[..., None, None]
    distance = np.arange(length) - (middle[..., None, None] + np.array([[-1], [0], [1]]))
    sigma = 0.3 * (reach - 1) + 0.8  # OpenCV's rule for a kernel of this size
    weights = np.exp(-0.5 * (distance / sigma) ** 2) * (np.abs(distance) <= reach)
    return middle, weights / weights.sum(-1, keepdims=True)

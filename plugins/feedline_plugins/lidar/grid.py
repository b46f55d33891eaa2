"""Square cells on the ground."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import tensorflow as tf
from pydantic import AfterValidator, FiniteFloat

import feedline
from feedline_plugins.lidar.fields import inside_range

_MOST_CELLS = 2**26


def _ordered(limits: tuple[float, ...]) -> tuple[float, ...]:
    if len(limits) != 6 or any(low >= high for low, high in zip(limits[:3], limits[3:], strict=True)):
        raise ValueError("it takes [xmin, ymin, zmin, xmax, ymax, zmax], each minimum below its maximum")
    return limits


Range3D = Annotated[tuple[FiniteFloat, ...], AfterValidator(_ordered)]
KITTI_RANGE = (0.0, -39.68, -3.0, 69.12, 39.68, 1.0)


@dataclass(frozen=True)
class Grid:
    """Rows run along y and columns along x, both from the range's minimum. Cells are numbered row by row."""

    range: Sequence[float]
    cell: float

    def __post_init__(self) -> None:
        cells = np.subtract(self.range[3:5], self.range[:2]) / self.cell
        if not (np.allclose(cells, cells.round(), rtol=0, atol=1e-3) and 1 <= cells.round().prod() <= _MOST_CELLS):
            problem = f"cuts `range` into {cells[0]:g} × {cells[1]:g} cells."
            raise feedline.ConfigError(f"{problem} They must be whole numbers, {_MOST_CELLS} in all at most.", "cell")

    @property
    def shape(self) -> tuple[int, int]:
        return round((self.range[4] - self.range[1]) / self.cell), round((self.range[3] - self.range[0]) / self.cell)

    def numbers(self, points: tf.Tensor) -> tf.Tensor:
        """int32 [...]: the cell of each of the points [..., 3], or -1 outside the range."""
        xyz = tf.unstack(points, 3, axis=-1)  # broadcasting over an axis of 3 costs several times as much
        column, row = (
            tf.cast(tf.minimum((value - low) // self.cell, count - 1), tf.int32)
            for value, low, count in zip(xyz[:2], self.range[:2], self.shape[::-1], strict=True)
        )
        return tf.where(inside_range(xyz, self.range), row * self.shape[1] + column, -1)

    def cells(self, numbers: tf.Tensor) -> tf.Tensor:
        """[..., 2]: the row and the column."""
        return tf.stack([numbers // self.shape[1], numbers % self.shape[1]], -1)

    def origins(self, cells: tf.Tensor) -> tf.Tensor:
        """[..., 2]: the lowest x and y of cells that are given by row and column."""
        return tf.cast(tf.reverse(cells, [-1]), tf.float32) * self.cell + np.array(self.range[:2], np.float32)

    def spread(self, values: tf.Tensor, numbers: tf.Tensor, reduce: Any = tf.math.unsorted_segment_sum) -> tf.Tensor:
        """[B, rows, columns, C] from values [B, N, C] and their cells [B, N]."""
        flat = scatter(values, numbers, self.shape[0] * self.shape[1], reduce)
        return tf.reshape(flat, [-1, *self.shape, values.shape[-1]])

    def draw(self, name: str, values: np.ndarray, panels: feedline.Panels, **style: Any) -> None:
        """Show [rows, columns] as the bird's-eye view does: x up, and y to the left."""
        panels.picture(name, values.T[::-1, ::-1], **style)


def scatter(values: tf.Tensor, places: tf.Tensor, size: int, reduce: Any = tf.math.unsorted_segment_sum) -> tf.Tensor:
    """[B, size, ...] from values [B, N, ...] and their places [B, N]. A negative place drops its value."""
    batch = tf.shape(places)[0]
    flat = reduce(values, tf.where(places < 0, -1, places + tf.range(batch)[:, None] * size), batch * size)
    return tf.reshape(flat, [-1, size, *values.shape[2:]])

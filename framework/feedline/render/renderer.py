"""What a render is, independent of who carries it out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.config.settings import Pixels
from feedline.geometry.transform import Form, Transform, float_matrix
from feedline.geometry.view import View
from feedline.render import sampling
from feedline.render.color import Color
from feedline.render.opencv.jobs import RenderPlan

MOST_CHANNELS = 4  # that `Renderer.image` takes
REACH = {"bilinear": 1, "bicubic": 2}
"""Pillow's filters, and how far each reaches from a sample, in pixels of the coarser of source and canvas."""
LEVEL = 1e-6  # the slope up to which a line counts as level
Rendered = tuple[tf.Tensor, RenderPlan | None]
"""Pixels, and how to make them for a whole batch instead, if the renderer can."""


@dataclass(frozen=True, eq=False)
class Warp:
    """One resampling onto a canvas.

    The source is first averaged over blocks of `blocks` (x, y) pixels. Each canvas pixel inside `edges` is then
    sampled where `to_source` puts its centre, with the source's border repeated. All others are fill.
    Where the warp only resizes, one of Pillow's filters takes the place of both steps.
    The tensors may be those of a whole batch.
    """

    to_source: Transform
    edges: tf.Tensor
    size: tuple[Any, Any]
    upright: bool  # all edges are level or upright
    filter: str | None = None  # as `pixels.filter`. None averages nothing.

    @staticmethod
    def of(to_source: Transform, view: View, filter: str | None = None) -> Warp:
        return Warp(to_source, view.edges(), view.size, view.transform.form == Form.ALIGNED, filter)

    @property
    def blocks(self) -> tf.Tensor:
        """int32 [..., 2]: how many whole source pixels, along x and y, one canvas pixel spans."""
        matrix = tf.convert_to_tensor(self.to_source.matrix)
        linear = matrix[..., :2, :2]
        if self.to_source.form == Form.PROJECTIVE:  # judged at the centre of the canvas
            centre = tf.matmul(matrix, float_matrix([[self.size[1]], [self.size[0]], [2]]) / 2)
            plane, depth = tf.split(centre, [2, 1], -2)
            linear = (linear - plane / depth * matrix[..., 2:, :2]) / depth
        steps = tf.clip_by_value(tf.sqrt(tf.reduce_sum(linear * linear, -1)) + 1e-3, 1.0, 256.0 if self.filter else 1.0)
        if self.filter == "draft":  # powers of two, which a JPEG decoder makes by itself
            steps = tf.round(2 ** tf.floor(tf.math.log(steps) / np.log(2)))
        return tf.cast(steps, tf.int32)

    def shape(self) -> list[int | None]:
        return [side if isinstance(side, int) else None for side in self.size]


class Renderer(ABC):
    """Turns encoded or uint8 sources into uint8 canvases. Without `windows`, it decodes every file whole."""

    def __init__(self, options: Pixels, windows: bool = True) -> None:
        self.options, self.windows = options, windows

    @abstractmethod
    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        """[H, W, channels] from an image file."""

    @abstractmethod
    def image(self, source: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]) -> Rendered:
        """[h, w, channels], sampled bilinearly and then recoloured, from an image file or from pixels."""

    @abstractmethod
    def masks(self, sources: tf.Tensor, warp: Warp, binary: bool = True, fill: int = 0) -> tf.Tensor:
        """[N, h, w] with nearest sampling, from pixels [N, H, W] or from N PNG files (if `binary`, 1 where not 0)."""

    @abstractmethod
    def masks_at(self, files: tf.Tensor, places: tf.Tensor, binary: bool) -> tf.Tensor:
        """[N, K]: of each of N PNG files, the pixels at its `places` [N, K], which count along the rows."""

    @abstractmethod
    def values(self, file: tf.Tensor, dtype: tf.DType, channels: int) -> tf.Tensor:
        """[H, W, channels]: the numbers in a PNG or TIFF file, as they are stored."""

    def bilinear(self, planes: tf.Tensor, points: tf.Tensor, no_data: float | None) -> tf.Tensor:
        """As `sampling.bilinear`."""
        return sampling.bilinear(planes, points, no_data)

    def fill(self, channels: int) -> np.ndarray:
        return np.array(self.options.fill if channels == 3 else [0] * channels, np.uint8)

    def background(self, channels: int) -> np.ndarray | None:
        """float32 [channels]: what shows through a transparent image."""
        if self.options.background is None:
            return None
        color = np.array(self.options.background, np.float32)
        return color if channels == 3 else np.array([color @ [0.299, 0.587, 0.114]], np.float32)

    def plan(self, transform: Transform, view: View, source_size: tuple[Any, Any]) -> Warp:
        """The warp that shows on the view's canvas what `transform` brings there."""
        to_source = _resampled(self.options.sampling, transform.inverse(), view.size, source_size)
        return Warp.of(to_source, view, self.options.filter if self.options.antialias else None)


def _resampled(rule: str, to_source: Transform, canvas: tuple[Any, Any], source: tuple[Any, Any]) -> Transform:
    """Shift the samples from pixel centres to where another system's resize takes them."""
    if rule == "half_pixel":
        return to_source
    to_index = Transform.of([[1, 0, -0.5], [0, 1, -0.5]])
    if rule == "tf1":
        linear = to_source.matrix[:2, :2]
        x, y = tf.unstack(tf.reduce_sum(linear / tf.norm(linear, axis=0), 1) / 2)  # turns with a mirror
        return to_index.then(to_source).then(Transform.of([[1, 0, x], [0, 1, y]]))
    height, width, rows, columns = tf.unstack(float_matrix([[*canvas, *source]])[0])
    spread = Transform.of([[width / tf.maximum(width - 1, 1), 0, 0], [0, height / tf.maximum(height - 1, 1), 0]])
    inset = Transform.of([[1 - 1 / columns, 0, 0.5], [0, 1 - 1 / rows, 0.5]])
    return to_index.then(spread).then(to_source).then(inset)

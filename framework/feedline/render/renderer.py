"""What the two renderers have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from feedline.config.settings import Pixels
from feedline.geometry.transform import Transform, float_matrix
from feedline.geometry.view import View
from feedline.render import sampling
from feedline.render.job import Job, Node
from feedline.render.warp import Warp

MOST_CHANNELS = 4  # of a picture in a job


class Renderer(ABC):
    """Turns encoded or uint8 sources into uint8 canvases. Without `windows`, it decodes every file whole."""

    defers: ClassVar[bool] = False
    """Whether jobs wait for their batch. Otherwise each is painted as soon as it is made, but for the last warp of
    a file."""

    def __init__(self, options: Pixels, windows: bool = True) -> None:
        self.options, self.windows = options, windows

    @abstractmethod
    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        """[H, W, channels] from an image file."""

    @abstractmethod
    def paint(self, job: Job) -> tf.Tensor:
        """[h, w, channels]: one row's picture."""

    def paint_frames(self, job: Job) -> tf.Tensor:
        """[T, h, w, channels], for the warp of a source that holds T frames."""
        (clip,) = job.inputs
        frames, size = clip.values

        @tf.autograph.experimental.do_not_convert
        def painted(frame: tf.Tensor) -> tf.Tensor:
            return self.paint(replace(job, inputs=(replace(clip, values=(frame, size)),)))

        return tf.map_fn(painted, frames, fn_output_signature=tf.uint8)

    @abstractmethod
    def paint_batch(
        self,
        nodes: Sequence[Node],
        values: Sequence[Sequence[tf.Tensor]],
        roots: Sequence[int],
        threads: int = 1,
        most: int | None = None,
    ) -> list[tf.Tensor]:
        """[rows, h, w, channels] for each of the nodes `roots`, which are warps.

        `values` are stacked over each node's rows. `most` is a limit to their number. Without it, the renderer takes
        the most careful way.
        """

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

    def plan(self, transform: Transform, view: View, source_size: tuple[Any, Any], training: bool) -> Warp:
        """The warp that shows on the view's canvas what `transform` brings there."""
        to_source = _resampled(self.options.sampling, transform.inverse(), view.size, source_size)
        filter = self.options.filter if training else self.options.eval_filter or self.options.filter
        return Warp.of(to_source, view, filter if self.options.antialias else None)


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

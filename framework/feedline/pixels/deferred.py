"""Renders that are put off until a batch's labels are done, and then made in one call.

Decoding empties the processor's caches, which makes the small ops of the next row several times slower. Apart, both
run warm, and pixels go straight into the batch.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.pixels.paint import new_canvas

Plan = Callable[..., list[Any]]
"""From a render's inputs to the painter's, for one row or for a whole batch."""
Painter = Callable[..., object]
"""Takes a canvas to fill, and one row's planned inputs as NumPy values."""
_RECIPE = "feedline_render"


def deferrable(pixels: tf.Tensor, plan: Plan, painter: Painter, inputs: list[Any]) -> tf.Tensor:
    """Note on a rendered tensor how it is made."""
    setattr(pixels, _RECIPE, (plan, painter, tuple(map(tf.convert_to_tensor, inputs))))
    return pixels


@dataclass(frozen=True)
class Deferred:
    """The render of one output."""

    plan: Plan
    painter: Painter
    shape: tuple[int, ...]

    @staticmethod
    def of(output: tf.Tensor) -> tuple[Deferred, tuple[tf.Tensor, ...]] | None:
        """The render and its inputs, if those can be batched and nothing else in the row needs the pixels."""
        plan, painter, inputs = getattr(output, _RECIPE, (None, None, ()))
        if not (plan and painter) or output.consumers() or not all(each.shape.is_fully_defined() for each in inputs):
            return None
        return Deferred(plan, painter, tuple(output.shape)), inputs

    def render(self, inputs: tuple[tf.Tensor, ...], threads: int) -> tf.Tensor:
        """The pixels of a batch, from its rows' batched inputs."""

        def run(*columns: np.ndarray) -> np.ndarray:
            canvases = new_canvas(len(columns[0]), *self.shape)
            if threads == 1:
                list(map(self.painter, canvases, *columns))
            else:
                with ThreadPoolExecutor(threads) as pool:
                    list(pool.map(self.painter, canvases, *columns))
            return canvases

        pixels = tf.numpy_function(run, self.plan(*inputs), tf.uint8, stateful=False)
        pixels.set_shape([inputs[0].shape[0], *self.shape])
        return pixels

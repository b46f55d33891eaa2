"""Renders that are put off until a batch's labels are done, and then made in one call.

Decoding empties the processor's caches, which makes the small ops of the next row several times slower. Apart, both
run warm, and pixels go straight into the batch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.pixels.canvas import recycled_canvas

Plan = Callable[..., list[Any]]
"""From a render's inputs to the painter's, for one row or for a whole batch."""
Painter = Callable[..., object]
"""Takes a canvas to fill, and one row's planned inputs as NumPy values."""
_RECIPE = "feedline_render"


def deferrable(pixels: tf.Tensor, plan: Plan, painter: Painter, inputs: list[Any]) -> tf.Tensor:
    """Note on a rendered tensor how it is made."""
    setattr(pixels, _RECIPE, (plan, painter, tuple(map(tf.convert_to_tensor, inputs))))
    return pixels


class Deferred:
    """The renders that one traced row leaves to its batch."""

    def __init__(self) -> None:
        self._renders: dict[str, tuple[Plan, Painter, tuple[int, ...]]] = {}

    def draft(self, outputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """A render's inputs in its place, wherever those can be batched and nothing else in the row needs it."""
        drafts = dict(outputs)
        for name, output in outputs.items():
            if hasattr(output, _RECIPE) and not output.consumers():
                plan, painter, inputs = getattr(output, _RECIPE)
                if all(each.shape.is_fully_defined() for each in inputs):
                    self._renders[name], drafts[name] = (plan, painter, tuple(output.shape)), inputs
        return drafts

    def complete(self, drafts: Mapping[str, Any], threads: int) -> dict[str, tf.Tensor]:
        """A batch of outputs from a batch of drafts."""
        batch = dict(drafts)
        for name, (plan, painter, shape) in self._renders.items():
            paint = functools.partial(_paint, painter, shape, threads)
            batch[name] = tf.numpy_function(paint, plan(*drafts[name]), tf.uint8, stateful=False)
            batch[name].set_shape([drafts[name][0].shape[0], *shape])
        return batch


def _paint(painter: Painter, shape: tuple[int, ...], threads: int, *columns: np.ndarray) -> np.ndarray:
    canvases = recycled_canvas(len(columns[0]), *shape)
    if threads == 1:
        list(map(painter, canvases, *columns))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(painter, canvases, *columns))
    return canvases

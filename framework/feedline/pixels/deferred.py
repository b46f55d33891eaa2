"""Renders that are put off until a batch's labels are done, and then made in one call.

Decoding empties the processor's caches, which makes the small ops of the next row several times slower. Apart, both
run warm, and pixels go straight into the batch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.pixels.buffers import recycled_buffer
from feedline.tensors import in_python

Prepare = Callable[..., list[Any]]
"""From a render's inputs to the painter's, for one row or for a whole batch."""
Painter = Callable[..., object]
"""Takes a buffer to fill, and one row's prepared inputs as NumPy values."""


@dataclass(frozen=True, eq=False)
class RenderPlan:
    """How the traced tensor `pixels` is made, in a form that also works on a batch."""

    pixels: tf.Tensor
    inputs: tuple[tf.Tensor, ...]
    prepare: Prepare
    painter: Painter


class Deferred:
    """The renders that one traced row leaves to its batch."""

    def __init__(self) -> None:
        self.renders: dict[str, tuple[Prepare, Painter, tuple[int, ...]]] = {}

    def postpone(self, outputs: Mapping[str, tf.Tensor], plans: Sequence[RenderPlan]) -> dict[str, Any]:
        """A render's inputs in its place, wherever those can be batched and nothing else in the row needs it."""
        waiting, by_pixels = dict(outputs), {id(plan.pixels): plan for plan in plans}
        for name, output in outputs.items():
            plan = by_pixels.get(id(output))
            if plan and not output.consumers() and all(each.shape.is_fully_defined() for each in plan.inputs):
                self.renders[name], waiting[name] = (plan.prepare, plan.painter, tuple(output.shape)), plan.inputs
        return waiting

    def complete(self, waiting: Mapping[str, Any], threads: int) -> dict[str, tf.Tensor]:
        """A batch of outputs from a batch of what `postpone` returned."""
        batch = dict(waiting)
        for name, (prepare, painter, shape) in self.renders.items():
            paint = functools.partial(_paint, painter, shape, threads)
            batch[name] = in_python(paint, prepare(*waiting[name]), tf.uint8, [waiting[name][0].shape[0], *shape])
        return batch


def _paint(painter: Painter, shape: tuple[int, ...], threads: int, *columns: np.ndarray) -> np.ndarray:
    buffers = recycled_buffer(len(columns[0]), *shape)
    if threads == 1:
        list(map(painter, buffers, *columns))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(painter, buffers, *columns))
    return buffers

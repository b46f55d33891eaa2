"""How a traced picture is made, in a form that a whole batch can run in one call.

A picture is a render, or several side by side as in a mosaic, or a render of those. Parts are painted straight into
their places, and so are never copied between TensorFlow and Python.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from feedline.geometry.transform import Form

if TYPE_CHECKING:
    from feedline.render.opencv.painter import Painter

Inputs = tuple[tuple[tf.Tensor, ...], tuple[Any, ...]]
"""A job's own tensors, and the inputs of each of its parts."""


@dataclass(frozen=True, eq=False)
class RenderPlan:
    """How the traced tensor `pixels`, of (height, width) `size`, is made."""

    pixels: tf.Tensor
    size: tf.Tensor
    source: tf.Tensor
    inputs: tuple[tf.Tensor, ...]
    painter: Painter


@dataclass(frozen=True)
class Render:
    """`source` makes the pixels that it reads, unless those are an input."""

    painter: Painter
    channels: int
    source: Job | None = None

    def prepare(self, inputs: Inputs) -> list[tf.Tensor]:
        """From a batch of inputs, the columns for `paint`. The first holds the sizes."""
        (sizes, *own), parts = inputs
        source = self.source.prepare(parts[0]) if self.source else [own.pop(0)]
        return [sizes, *source, *self.painter.prepare(tuple(tf.unstack(sizes[0])), *own)]

    def paint(self, canvas: np.ndarray, values: Iterator[Any]) -> None:
        """Takes one row's values from after the size on."""
        source = next(values)
        if self.source:
            self.source.paint(source := np.empty((*source.tolist(), self.channels), np.uint8), values)
        self.painter(canvas, source, *(next(values) for _ in range(self.painter.value_count)))


@dataclass(frozen=True)
class Joined:
    """Pictures one below the other (`axis` 0) or one beside the other (1)."""

    parts: tuple[Job, ...]
    axis: int

    def prepare(self, inputs: Inputs) -> list[tf.Tensor]:
        parts = [part.prepare(own) for part, own in zip(self.parts, inputs[1], strict=True)]
        sizes = tf.where(np.arange(2) == self.axis, tf.add_n([part[0] for part in parts]), parts[0][0])
        return [sizes, *(column for part in parts for column in part)]

    def paint(self, canvas: np.ndarray, values: Iterator[Any]) -> None:
        start = 0
        for part in self.parts:
            size = next(values).tolist()
            place = canvas[(slice(None),) * self.axis + (slice(start, start := start + size[self.axis]),)]
            if list(place.shape[:2]) != size:
                raise ValueError(f"a picture of the size {size} does not fit beside the others")
            part.paint(place, values)


Job = Render | Joined


def job_of(pixels: tf.Tensor, plans: Mapping[int, RenderPlan], users: int = 0) -> tuple[Job, Inputs] | None:
    """None unless the tensor is made of renders alone, which no op needs but its `users`. `plans` go by tensor id."""
    if not tf.is_symbolic_tensor(pixels):
        return None
    if sum(op.type != "Shape" or not users for op in pixels.consumers()) != users:  # fields measure their pixels
        return None
    if plan := plans.get(id(pixels)):
        return _render(plan, plans)
    op = pixels.op
    if op.type == "EnsureShape":
        return job_of(op.inputs[0], plans, 1)
    if op.type != "ConcatV2" or (axis := tf.get_static_value(op.inputs[-1])) not in (0, 1):
        return None
    tensors = op.inputs[:-1]
    parts = [part for each in tensors if (part := job_of(each, plans, 1))]
    if not len(parts) == len(tensors) == len(set(map(id, tensors))):  # one that is shown twice is painted once
        return None
    return Joined(tuple(job for job, _ in parts), int(axis)), ((), tuple(inputs for _, inputs in parts))


def _render(plan: RenderPlan, plans: Mapping[int, RenderPlan]) -> tuple[Job, Inputs] | None:
    painter, channels, inner = plan.painter, plan.pixels.shape[-1], job_of(plan.source, plans, 1)
    own = plan.size, *([] if inner else [plan.source]), *plan.inputs
    # A batch's slanted regions are worked out together, which needs one size.
    one_size = plan.pixels.shape.is_fully_defined() or (painter.upright and painter.form == Form.ALIGNED)
    if not (one_size and all(each.shape.is_fully_defined() for each in own)):
        return None
    return Render(painter, channels, inner and inner[0]), (own, (inner[1],) if inner else ())

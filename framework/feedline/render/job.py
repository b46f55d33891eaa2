"""A render job: how a picture is made, as plain data.

A job is a small graph of nodes. Each has its `work`, which is known while tracing; the jobs whose pictures it reads;
and `values`, the tensors that differ from row to row. Steps only add nodes, and a renderer paints the result.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf

from feedline.geometry.transform import Form, Transform
from feedline.render.color import Color
from feedline.render.kernel import Kernel
from feedline.render.warp import Warp


@dataclass(frozen=True)
class Source:
    """Values: an image file or uint8 pixels, and its (height, width)."""

    channels: int
    encoded: bool


@dataclass(frozen=True)
class Warped:
    """Its input, resampled and recoloured. Values: the matrix to the input, the edges of the visible region, the
    canvas's and the input's (height, width), and the value of each colour step."""

    channels: int
    form: Form
    upright: bool
    filter: str | None
    colors: tuple[type[Color], ...]
    shape: tuple[int | None, ...] = field(compare=False)  # buckets differ in it, and still share a batch's call


@dataclass(frozen=True)
class Filtered:
    """A kernel's result. The kernel gets the pictures of the further inputs, and then the values."""

    kernel: Kernel


@dataclass(frozen=True)
class Collage:
    """Its inputs, each laid over those before, which together cover the canvas. Values: the canvas's (height, width),
    and each input's top and left, int32 [inputs, 2]."""


@dataclass(frozen=True)
class Choice:
    """The first input where the value is true, else the second. The other one is not painted."""


@dataclass(frozen=True)
class Borrowed:
    """The node `number` of the row's sibling whose place among the batch's siblings is the value.

    A batch paints it once for all rows that borrow it. A row that is painted by itself uses the input, which is a copy.
    """

    number: int


Work = Source | Warped | Filtered | Collage | Choice | Borrowed


@dataclass(frozen=True, eq=False)
class Job:
    work: Work
    inputs: tuple[Job, ...] = ()
    values: tuple[tf.Tensor, ...] = ()


def source(value: tf.Tensor, size: tuple[Any, Any], channels: int) -> Job:
    return Job(Source(channels, value.dtype == tf.string), (), (value, tf.stack(size)))


def warped(job: Job, size: tuple[Any, Any], channels: int, warp: Warp, colors: Sequence[Color] = ()) -> Job:
    """`size` is that of the job's picture."""
    work = Warped(channels, warp.to_source.form, warp.upright, warp.filter, tuple(map(type, colors)), (*warp.shape(),))
    values = warp.to_source.matrix, warp.edges, tf.stack(warp.size), tf.stack(size), *(each.value for each in colors)
    return Job(work, (job,), tuple(map(tf.convert_to_tensor, values)))


def warp_of(work: Warped, values: Sequence[tf.Tensor]) -> tuple[Warp, tuple[Color, ...]]:
    """The reverse of `warped`."""
    matrix, edges, size, _, *tables = values
    height, width = (known or side for known, side in zip(work.shape, tf.unstack(size, 2), strict=True))
    colors = tuple(kind(table) for kind, table in zip(work.colors, tables, strict=True))
    return Warp(Transform(matrix, work.form), edges, (height, width), work.upright, work.filter), colors


class Node(NamedTuple):
    """A job without its values. `inputs` are places in a list of nodes."""

    work: Work
    inputs: tuple[int, ...]


class Sheet:
    """Jobs written out as a list, with each node once and after its inputs. Rows whose `nodes` are equal can be
    painted together, from their stacked `values`.

    `earlier` are the nodes that its jobs borrow from. They come first, and their values are elsewhere.
    """

    def __init__(self, earlier: Iterable[Node] = ()) -> None:
        self.nodes = list(earlier)
        self.values: list[tuple[tf.Tensor, ...]] = []
        self._earlier = len(self.nodes)
        self._numbers: dict[object, int] = {}

    def add(self, job: Job) -> int:
        """The job's place in `nodes`."""
        key = (job.work, job.values[0].ref()) if isinstance(job.work, Source) else job
        if key not in self._numbers:
            if not isinstance(job.work, Borrowed):
                inputs = tuple(map(self.add, job.inputs))
            elif job.work.number < self._earlier:
                inputs = (job.work.number,)
            else:
                return self.add(job.inputs[0])
            self._numbers[key] = len(self.nodes)
            self.nodes.append(Node(job.work, inputs))
            self.values.append(job.values)
        return self._numbers[key]


def stacks(job: Job) -> bool:
    """Whether all its values have static shapes, so that those of a batch's rows can be stacked."""
    (sheet := Sheet()).add(job)
    return all(value.shape.is_fully_defined() for values in sheet.values for value in values)

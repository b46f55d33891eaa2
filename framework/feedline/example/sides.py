"""Left and right under a mirror: parts such as wrists, and the cameras of a stereo pair."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from feedline.base.tensors import check
from feedline.errors import ConfigError, unknown
from feedline.example.kind_faults import by_name, of_each
from feedline.example.planar import Planar
from feedline.geometry.transform import Form, Transform

if TYPE_CHECKING:
    from feedline.example.example import Example


def after_warp(example: Example, matrix: Any, step: Transform, may_mirror: bool) -> Example:
    """A warp that mirrors swaps the sides. `matrix` is what `step` was made of, where plain numbers need no op."""
    if any(found.twin for found in example._in_view(Planar).values()):
        example = _swap_cameras(example, step.matrix[0, 0] < 0 if tf.is_tensor(matrix) else matrix[0][0] < 0)
    if not (may_mirror and has_sides(example)):
        return example
    mirrors = _mirrors(matrix, step)
    try:
        return example.when(mirrors, _swap_parts)
    except ConfigError:
        if not tf.is_tensor(mirrors):
            raise
        check(~mirrors, None, "a step mirrors parts that cannot be swapped.")  # most such warps never mirror
        return example


def has_sides(example: Example) -> bool:
    return any(found.has_sides for found in example._in_view(Planar).values())


def _mirrors(matrix: Any, step: Transform) -> Any:
    """A bool where that is known while tracing, else a bool tensor."""
    if step.form != Form.PROJECTIVE and not tf.is_tensor(matrix):
        a, b, c, d = (matrix[row][column] for row in (0, 1) for column in (0, 1))
        if not any(map(tf.is_tensor, (a, b, c, d))):
            return a * d < b * c
    determinant = tf.linalg.det(step.matrix)
    if step.form == Form.PROJECTIVE:  # a matrix and its negative are the same warp
        determinant *= step.matrix[2, 2]
    return bool(determinant < 0) if tf.executing_eagerly() else determinant < 0


def _swap_parts(example: Example) -> Example:
    example = example.set(**of_each(example._in_view(Planar), lambda found: found.mirror()))
    parts = {name: found for name, found in example._in_view(Planar).items() if found.parts_axis}
    orders = dict(by_name(parts, lambda name, found: (str(found.parts_axis), found.mirrored_order(name))).values())
    other_views = {name: found for name, found in example.find(Planar).items() if found.view != example.view}
    for axis, order in orders.items():
        example = example.take(axis, order)
    return example.set(**other_views)


def _swap_cameras(example: Example, reversed_: Any) -> Example:
    """Where a warp has turned left into right, the left camera's picture shows what a right one would see."""
    fields = example._in_view(Planar)
    twins = {name: found.twin for name, found in fields.items() if found.twin}
    twins |= {twin: name for name, twin in twins.items()}
    for twin in twins.keys() - fields.keys():
        raise ConfigError(f"the `twin` of {twins[twin]!r} is an {unknown('field', twin, fields)}")
    if single := [name for name in fields if name not in twins]:
        problem = f"swaps the cameras of a stereo pair, but {single[0]!r} belongs to one and has no `twin`."
        if tf.is_tensor(reversed_):  # most such warps never do
            check(~reversed_, None, f"a step {problem}")
        elif reversed_:
            raise ConfigError(problem)
        return example

    def swapped(example: Example) -> Example:
        kept = {name: {"role": found.role, "twin": found.twin} for name, found in fields.items()}
        return example.set(**{name: replace(fields[twin], **kept[name]) for name, twin in twins.items()})  # type: ignore[arg-type]

    return example.when(reversed_, swapped)

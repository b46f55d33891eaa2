"""Several examples on one canvas. Each kind says how it takes part; `Example` has the public methods."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from feedline.errors import ConfigError
from feedline.example.field import Field
from feedline.example.image import Image
from feedline.example.kind_faults import naming_refusals
from feedline.example.planar import Join, Planar
from feedline.render.job import Job

if TYPE_CHECKING:
    from feedline.example.example import Example

Mix = Callable[[list[Any]], Field]
"""Makes a field from the resolved field of that name in each source."""
Shares = Callable[[], Sequence[Any]]
"""Gives each source's share of the new picture. They sum to 1."""


def joining(join: Join, size: tuple[Any, Any]) -> Mix:
    shape = [side if isinstance(side, int) else None for side in size]

    def shaped(planes: list[tf.Tensor]) -> tf.Tensor:
        return tf.ensure_shape(join(planes), [*shape, planes[0].shape[-1]])

    return lambda fields: fields[0].combined(fields[1:], shaped)


def laid(size: Sequence[Any], example: Example, corner: tf.Tensor) -> Example:
    """The example on a larger canvas, with its top and left at `corner`."""
    top, left = tf.unstack(tf.cast(corner, tf.float32), 2)
    return example.warp([[1, 0, left], [0, 1, top]], size)


def rectangle(size: Sequence[Any], corner: tf.Tensor, sides: Sequence[Any]) -> tf.Tensor:
    """bool `size`: true for (height, width) `sides` from the top and left in `corner` on."""
    rows, columns = (tf.range(length) - start for length, start in zip(size, tf.unstack(corner, 2), strict=True))
    return ((rows >= 0) & (rows < sides[0]))[:, None] & ((columns >= 0) & (columns < sides[1]))


def mixed(first: Example, name: str, sources: Sequence[Example], mix: Mix, job: Job | None) -> Field:
    """A field that is not on the joined axis. `mix` gets the one that lies on the new canvas, and then the sources'."""
    found = first.field(name) if not first.fields[name].waits else first.fields[name]
    if job and isinstance(found, Image) and found._takes_jobs:
        inputs = tuple(source.find(Image)[name]._waiting(source) for source in sources)
        return found._made_by(replace(job, inputs=inputs), first)

    def make() -> Field:
        with naming_refusals(name, found):
            return mix([found, *(source.field(name) for source in sources)])

    return if_wanted(first, found, make) if found.waits else make()


def counted_shares(join: Join, sources: Sequence[Example]) -> list[tf.Tensor]:
    """How much of the joined picture comes from each source."""
    numbers = join([tf.fill([*source.size, 1], number) for number, source in enumerate(sources)])
    counts = tf.stack([tf.math.count_nonzero(numbers == number) for number in range(len(sources))])
    return tf.unstack(tf.cast(counts / tf.reduce_sum(counts), tf.float32))


def row_labels(sources: Sequence[Example], axis: str, shares: Shares | None) -> dict[str, Field]:
    """The labels that neither lie on a picture nor on the joined axis, blended by the shares."""
    first, labels = sources[0], dict[str, Field]()
    # What is said of a keypoint goes with that keypoint.
    settled = {axis, *(found.parts_axis for found in first.find(Planar).values())}
    shares = shares and functools.cache(shares)
    for name, found in first.fields.items():
        stays = found.role == "feature" or found.bookkeeping or found.value.dtype == tf.string
        alike = all(source.fields[name] is found for source in sources)  # as where a picture is shown twice
        if stays or alike or isinstance(found, Planar) or settled & set(found.axes):
            continue
        with naming_refusals(name, found):
            if shares is None:
                raise ConfigError("it is a label of the whole row. Pass `combine` each picture's `shares`.")
            labels[name] = first.field(name).mixed([source.field(name) for source in sources[1:]], shares())
    return labels


def if_wanted(example: Example, found: Field, make: Callable[[], Field]) -> Field:
    """The field with the pixels of `make()`, which runs only where the example is not about to be thrown away."""
    if example.gate is None or tf.executing_eagerly():
        return make()
    traced: list[tf.Tensor] = []

    def pixels() -> tf.Tensor:
        traced.append(make().value)
        return traced[0]

    def blank() -> tf.Tensor:
        shape = [*map(found.length, found.axes), *example.size]
        return tf.zeros([*shape, *(side or 1 for side in traced[0].shape[len(shape) :])], traced[0].dtype)

    return found.with_value(tf.ensure_shape(tf.cond(example.gate, pixels, blank), traced[0].shape))

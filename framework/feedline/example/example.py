"""The example that plugins pass along."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from feedline.base.rng import Rng
from feedline.base.tensors import eagerly_on_cpu, select
from feedline.errors import ConfigError, PluginError, RecordError, unknown
from feedline.example import mixing, sides
from feedline.example.field import Field
from feedline.example.image import Image
from feedline.example.kind_faults import by_name, naming_bugs, naming_refusals, of_each
from feedline.example.planar import Join, Planar
from feedline.example.raster import Raster
from feedline.example.row import Row
from feedline.geometry import region
from feedline.geometry.transform import IDENTITY, Curved, Transform, float_matrix
from feedline.geometry.view import View
from feedline.render.color import Color, Linear, Lookup, followed_by, to_uint8
from feedline.render.job import Collage, Filtered, Job
from feedline.render.kernel import Blend, Cover, Kernel
from feedline.render.sampling import collage

Kind = TypeVar("Kind", bound=Field)
_CANVAS_AXES = ("height", "width")


@dataclass(frozen=True, eq=False)
class Example:
    """One row while it is being made: its fields by name. `example[name]` gives a field's tensor.

    An example never changes. Each method returns a new one, in which all fields still agree with each other.
    """

    fields: Mapping[str, Field]
    """The fields by name. Work may still be waiting on them, so read values through `example[name]`."""
    row: Row = field(default_factory=Row)
    """Facts about the row: `training` (a bool), `epoch`, and `part`, its number among the rows of its record."""
    view: str = "image"
    """The name of the picture that geometry and colour act on. Most examples have only one."""
    views: Mapping[str, View] = field(default_factory=dict)
    """Each picture's canvas, by name."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The length that `fit` has given each axis."""
    counts: Mapping[str, Any] = field(default_factory=dict)
    """The int32 scalars that `count` has summed, by name."""
    gate: Any = None  # inside `when`: false if the result will be thrown away

    def __post_init__(self) -> None:
        views = dict(self.views)
        for raster in sorted(self.find(Raster).values(), key=lambda raster: raster.layer):
            if raster.view is not None and raster.view not in views:
                views[raster.view] = View.of(raster.upright_size)
        object.__setattr__(self, "views", views)
        if len(views) == 1:
            object.__setattr__(self, "view", next(iter(views)))

    # Fields

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> tf.Tensor:
        """A field's tensor as it is now: on the current canvas, and padded if its axes have been fitted."""
        found: Field = self.field(name)
        with naming_bugs(name, found):
            return found.pad(self.sizes).value

    @eagerly_on_cpu()
    def field(self, name: str, kind: type[Kind] = Field) -> Kind:  # type: ignore[assignment]
        """A resolved field, without padding. It must be of the given kind."""
        if name not in self.fields:
            raise ConfigError(unknown("field", name, self.fields))
        found = self.fields[name]
        if not isinstance(found, kind):
            raise ConfigError(f"needs {kind.__name__} in field {name!r}, which holds {type(found).__name__}.")
        try:
            with naming_bugs(name, found):
                return found.resolve(self)
        except RecordError as error:
            error.field = error.field or name
            raise
        except tf.errors.OpError as error:
            raise RecordError(f"cannot be decoded: {error.message}", name) from error

    def find(self, kind: type[Kind]) -> dict[str, Kind]:
        """The unresolved fields of one kind."""
        return {name: found for name, found in self.fields.items() if isinstance(found, kind)}

    def set(self, **changes: Any) -> Example:
        """Add or replace fields. A bare tensor becomes the value of the field of that name, or a new label."""
        fields = dict(self.fields)
        for name, value in changes.items():
            if not isinstance(value, Field):
                value = fields[name].with_value(value) if name in fields else Field(value)
            fields[name] = value
        return replace(self, fields=fields)

    def without(self, *names: str) -> Example:
        """The example without these fields."""
        return replace(self, fields={name: kept for name, kept in self.fields.items() if name not in names})

    def count(self, name: str, amount: Any) -> Example:
        """Add to a count that the batch carries as `count_<name>`."""
        amount = tf.cast(amount, tf.int32)
        return replace(
            self, counts={**self.counts, name: self.counts[name] + amount if name in self.counts else amount}
        )

    # Axes

    @property
    def axes(self) -> list[str]:
        """The named axes of the fields. `height` and `width`, which belong to the canvas, are not listed."""
        return list(dict.fromkeys(axis for found in self.fields.values() for axis in found.axes))

    def length(self, axis: str) -> Any:
        """How many real entries an axis has."""
        if axis in _CANVAS_AXES:
            return self.size[_CANVAS_AXES.index(axis)]
        name, found = next(iter(self._on(axis).items()))
        with naming_bugs(name, found):
            return found.length(axis)

    def take(self, axis: str, indices: Any) -> Example:
        """Reorder or choose entries in every field on an axis. A single index removes the axis."""
        return self.set(**of_each(self._on(axis), lambda found: found.take(axis, indices)))

    def keep(self, axis: str, mask: tf.Tensor) -> Example:
        """Drop from every field on an axis the entries where `mask` (bool [N]) is false, and count them."""
        indices = tf.where(mask)[:, 0]
        return self.take(axis, indices).count(f"dropped_{axis}", tf.size(mask) - tf.size(indices))

    def fit(self, axis: str, size: int) -> Example:
        """Give an axis a static size: clip its end or pad it, and count both."""
        length = self.length(axis)
        kept = tf.minimum(length, size)
        if axis in _CANVAS_AXES:
            canvas = (size, self.size[1]) if axis == "height" else (self.size[0], size)
            fitted = self.warp(IDENTITY.matrix, canvas).settle()
        else:
            fitted = self.set(**of_each(self._on(axis), lambda found: found.clip(axis, size)))
            fitted = replace(fitted, sizes={**self.sizes, axis: size})
        fitted = fitted.count(f"kept_{axis}", kept).count(f"clipped_{axis}", length - kept)
        return fitted.count(f"padded_{axis}", size - kept)

    # Geometry

    @property
    def size(self) -> tuple[Any, Any]:
        """The canvas's (height, width): Python ints where known while tracing, else int32 tensors."""
        return self.canvas.size

    @property
    def extent(self) -> tuple[tf.Tensor, tf.Tensor]:
        """`size` as float32, for arithmetic."""
        return tf.cast(self.size[0], tf.float32), tf.cast(self.size[1], tf.float32)

    @property
    def image_size(self) -> tuple[int, int]:
        """The config's `image_size`."""
        if self.row.image_size is None:
            raise ConfigError("needs a size. Set its `size`, or `image_size=[height,width]`.")
        return self.row.image_size

    @property
    def canvas(self) -> View:
        """The canvas of the present `view`: the frame that coordinates refer to now."""
        if not self.views:
            raise ConfigError(f"needs an image, but the fields are: {', '.join(self.fields)}.")
        if self.view not in self.views:
            raise ConfigError(unknown("view", self.view, self.views), "view")
        return self.views[self.view]

    def window(self) -> tf.Tensor:
        """float32 [4]: xmin, ymin, xmax, ymax around the part of the canvas that shows picture and not fill."""
        return region.window(self.canvas)

    def shown(self) -> tf.Tensor:
        """bool [H, W]: the pixels of the canvas that show picture and not fill."""
        return region.shown(self.canvas.edges(), self.size)

    @eagerly_on_cpu()
    def warp(
        self, matrix: Any, size: Sequence[Any] | None = None, *, cut: bool = True, may_mirror: bool = True
    ) -> Example:
        """Move everything by a 2×3 or 3×3 matrix, onto a canvas of (height, width) `size` or of the present size.

        What falls off the canvas is gone for good. With `cut=False` a later step may bring it back; that is
        also cheaper where nothing can fall off. A matrix that mirrors also swaps left and right parts. Where it is made
        of tensors and never mirrors, `may_mirror=False` saves the ops that would find that out.
        """
        step = Transform.of(matrix)
        height, width = (tf.cast(side, tf.int32) if tf.is_tensor(side) else int(side) for side in size or self.size)
        views = {**self.views, self.view: self.canvas.warp(step, (height, width), cut)}
        moved = of_each(self._in_view(Planar), lambda found: found.warp(step))
        return sides.after_warp(replace(self, fields={**self.fields, **moved}, views=views), matrix, step, may_mirror)

    def remap(self, forward: Callable[[tf.Tensor], Any], inverse: Callable[[tf.Tensor], Any]) -> Example:
        """Bend the canvas by a warp that is no matrix and no mirror. This costs a render, and makes `transform` NaN.

        Both functions take float32 points [N, 2] in pixels. `forward` says where they go, and `inverse` where they
        came from. Labels move through the first, and pixels are sampled through the second.
        """
        example, bend = self.settle(), Curved(forward, inverse)
        bent = replace(example, views={**example.views, self.view: replace(example.canvas.uncut(), _bent=1)})

        def moved(name: str) -> Field:
            with naming_refusals(name, self.fields[name]):
                return example.field(name, Planar).warp(bend).resolve(bent)

        fields = {
            name: mixing.if_wanted(example, found, functools.partial(moved, name)) if found.waits else moved(name)
            for name, found in example._in_view(Planar).items()
        }
        return bent.set(**fields)._without_the_gone(fields)

    def mirror(self) -> Example:
        """The example as it is: a `warp` that mirrors has swapped left and right. Without one, the call is refused."""
        if sides.has_sides(self) and not any(found.pending for found in self._in_view(Planar).values()):
            raise PluginError(
                "calls `example.mirror()`, but a warp that mirrors swaps left and right itself. Delete the call, "
                "and flip by `example.warp` alone."
            )
        return self

    @eagerly_on_cpu()
    def move(self, matrix: Any) -> Example:
        """Move the 3D world by a 4×4 matrix, which acts on columns (x, y, z, 1) in metres."""
        matrix = matrix if tf.is_tensor(matrix) else float_matrix(matrix)
        return self.set(**of_each(self.fields, lambda found: found.move(matrix)))

    # Pixels

    def recolor(self, matrix: Any, means: Any = None) -> Example:
        """Mix the channels by a 3×3 matrix, or by a 3×4 one whose last column is added, on the scale 0 to 255.

        `means` is a 3×3 matrix. Its product with the picture's mean R, G and B is added too, which costs a pass.
        """
        matrix = matrix if tf.is_tensor(matrix) else float_matrix(matrix)
        matrix = matrix if matrix.shape[1] == 4 else tf.pad(matrix, [[0, 0], [0, 1]])
        if means is None:
            return self._with_color(Linear(matrix))
        means, ((name, photo), *others) = tf.cast(means, tf.float32), self._photos().items()
        if photo._takes_jobs and self.row.renderer.defers and not others:
            return self.set(**{name: photo._measurable(self)})._with_color(Linear(tf.concat([matrix, means], 1)))
        example = self.map_pixels(tf.identity)  # so that the means and the result share one decode
        shown = tf.cast(tf.reshape(example.shown(), [1, -1]), tf.float32)
        totals = tf.matmul(shown, tf.cast(tf.reshape(example.pixels(), [-1, 3]), tf.float32))
        shift = tf.reduce_sum(means * tf.math.divide_no_nan(totals, tf.reduce_sum(shown)), 1, keepdims=True)
        return example._with_color(Linear(matrix + tf.pad(shift, [[0, 0], [3, 0]])))

    def lookup(self, table: Any) -> Example:
        """Replace each value through a table [256], or through one for each channel [3, 256]."""
        table = table if getattr(table, "dtype", None) == tf.uint8 else to_uint8(tf.cast(table, tf.float32))
        return self._with_color(Lookup(tf.broadcast_to(table, [3, 256])))

    def pixels(self) -> tf.Tensor:
        """The RGB picture as uint8 [H, W, 3]; of a clip, its first frame. This costs a render."""
        name, photo = next(iter(self._photos().items()))
        for axis in photo.axes:
            photo = photo.take(axis, 0)
        return self._if_wanted(lambda: self.set(**{name: photo})[name])

    def map_pixels(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Example:
        """Render, and pass the picture through a function from uint8 [H, W, 3] to the same. Fill stays fill.

        The function gets each RGB picture of the view, and each frame of a clip, in turn.
        """
        return self.set(**{name: self._mapped(name, photo, function) for name, photo in self._photos().items()})

    def filter(self, kernel: Kernel, *values: Any) -> Example:
        """As `map_pixels`, but the work waits for the render of the whole batch, which is several times faster.

        The kernel gets `values`. Give them static shapes, or else each row is rendered by itself.
        """
        values = tuple(map(tf.convert_to_tensor, values))

        def filtered(name: str, photo: Image) -> Image:
            if not photo._takes_jobs:
                return self._mapped(name, photo, lambda pixels: kernel.with_ops(pixels, self.shown(), *values))
            job = Job(Filtered(kernel), (photo._waiting(self, fill=True),), values)
            return replace(photo._made_by(job, self), pending=IDENTITY)

        return self.set(**{name: filtered(name, photo) for name, photo in self._photos().items()})

    # Control

    def when(self, condition: Any, change: Callable[[Example], Example]) -> Example:
        """`change(self)` where the condition holds, else `self`. Pixel work is done only where it holds."""
        if not tf.is_tensor(condition):
            return change(self) if condition else self
        changed = change(replace(self, gate=condition if self.gate is None else self.gate & condition))
        if _outline(changed) != _outline(self):
            raise ConfigError("adds, removes or reshapes fields, so it cannot be left to chance or to some epochs.")
        fields = by_name(
            changed.fields,
            lambda name, new: new if new is self.fields[name] else new.merge(condition, self.fields[name], self),
        )
        views = {name: view.merge(condition, self.views[name]) for name, view in changed.views.items()}
        counts = {name: select(condition, new, self.counts.get(name, 0)) for name, new in changed.counts.items()}
        return replace(self, fields=fields, views=views, counts=counts)

    def partner(self, rng: Rng) -> Example:
        """Another row, as the steps before the present one leave it. See `Augmentation.wants_siblings`."""
        if self.row.partner is None:
            raise PluginError("calls `example.partner`, but only an augmentation in a pipeline can draw other rows.")
        return replace(self.row.partner(rng, self.gate, self.row.siblings), view=self.view)

    def combine(
        self,
        others: Sequence[Example],
        pixels: tf.Tensor | Join,
        axis: str = "instances",
        sources: Sequence[Example] | None = None,
        shares: mixing.Shares | None = None,
    ) -> Example:
        """One example with the instances of all, which need the same canvas size.

        `pixels` is a function that joins a list of arrays [H, W, K], one for each example, into one. Every raster
        goes through it, and a kind that cannot is refused. With `sources` it gets the rasters of those examples.
        A tensor in its place becomes the RGB picture, and leaves all other rasters to the caller.

        A label of the whole row is blended by each example's share of the pixels. `shares` is a function that gives
        these, and is called only if there is such a label. Without it they are counted, which a tensor does not allow.
        """
        if callable(pixels):
            counted = functools.partial(mixing.counted_shares, pixels, sources or [self, *others])
            return self._mixed(others, axis, sources, mixing.joining(pixels, self.size), shares or counted)
        photos = self._photos()
        if any(photo.axes for photo in photos.values()):
            raise ConfigError("gives one picture, which cannot stand for a clip. Pass `combine` a function.")
        return self._mixed(others, axis, None, None, shares).set(**dict.fromkeys(photos, pixels))

    def collage(
        self, others: Sequence[Example], corners: Any, size: Sequence[Any], shares: mixing.Shares | None = None
    ) -> Example:
        """This example and others side by side, which together cover a canvas of (height, width) `size`.

        `corners` [examples, 2] holds the top and left of each, in whole pixels. All else is as in `combine`.
        """
        tiles, corners = [self, *others], tf.cast(corners, tf.int32)
        first, *rest = map(functools.partial(mixing.laid, size), tiles, tf.unstack(corners, len(tiles)))
        return first._laid_out(rest, tiles, corners, shares)

    def paste(self, other: Example, where: Any, shares: mixing.Shares | None = None) -> Example:
        """Cover the pixels `where` (bool [H, W]) with those of an example of the same size, and add its instances.

        For a smaller example that shows whole, `where` is its top and left. What lies under it is hidden. Dropping
        instances, of either example, is the caller's business. Labels of the whole row are blended as in `combine`.
        """
        where = tf.convert_to_tensor(where)
        corner = tf.cast(where, tf.int32) if where.shape.rank == 1 else None
        mask = where if corner is None else mixing.rectangle(self.size, corner, other.size)
        example = self.settle()
        planar = example._in_view(Planar).items()
        covered = {name: found for name, found in planar if "instances" in found.axes or not found.waits}
        under = example.set(**by_name(covered, lambda name, _: example.field(name, Planar).hidden(mask)))
        if corner is not None:
            corners = tf.pad(corner[None], [[1, 0], [0, 0]])
            return under._laid_out([mixing.laid(self.size, other, corner)], [under, other], corners, shares)

        def join(planes: list[tf.Tensor]) -> tf.Tensor:
            return tf.where(mask[..., None], planes[1], planes[0])

        shares = shares or functools.partial(mixing.counted_shares, join, [self, other])
        mix = mixing.joining(join, self.size)
        return under._mixed([other], "instances", None, mix, shares, Job(Filtered(Cover()), (), (mask,)))

    def blend(self, other: Example, share: Any) -> Example:
        """Lay an example of the same size over this one, and add its instances.

        This one keeps `share` of each pixel, and of each label of the whole row.
        """

        def mix(fields: list[Any]) -> Field:
            return fields[1].blended(fields[2], share)

        job = Job(Filtered(Blend()), (), (tf.cast(share, tf.float32),))
        return self._mixed([other], "instances", None, mix, lambda: [share, 1 - share], job)

    def settle(self) -> Example:
        """Place the labels on the canvas, and drop the instances that have left it. Pixels keep waiting."""
        moved = [name for name, found in self.find(Planar).items() if found.pending and not found.waits]
        return self.set(**{name: self.field(name) for name in moved})._without_the_gone(moved)

    def render(self) -> Example:
        """Carry out all work that waits: decode the images, warp them and change their colours."""
        return self.set(**{name: self.field(name) for name in self.fields})

    def _without_the_gone(self, moved: Iterable[str]) -> Example:
        example = self
        for name in moved:
            with naming_bugs(name, found := example.fields[name]):
                if (survivors := found.survivors()) is not None:
                    example = example.keep(found.axes[0], survivors)
        return example

    def _mixed(
        self,
        others: Sequence[Example],
        axis: str,
        sources: Sequence[Example] | None,
        mix: mixing.Mix | None,
        shares: mixing.Shares | None,
        job: Job | None = None,
    ) -> Example:
        """`job` does for pictures what `mix` does for all rasters, once it has those of the sources as inputs."""
        first, *rest = parts = [example.settle() for example in (self, *others)]
        fields: dict[str, Field] = by_name(
            {name: found for name, found in self.fields.items() if axis in found.axes},
            lambda name, _: first.field(name).concat(axis, [part.field(name) for part in rest]),
        )
        for name in self._in_view(Planar):
            if name not in fields and mix:
                fields[name] = mixing.mixed(first, name, sources or parts, mix, job)
            elif name not in fields | self._photos():  # cut to the visible region before that is given up
                fields[name] = first.field(name)
        combined = first.set(**fields, **mixing.row_labels(sources or parts, axis, shares))
        for part in rest:
            for name, amount in part.counts.items():
                combined = combined.count(name, amount)
        return replace(combined, views={**first.views, self.view: first.canvas.uncut()})

    def _laid_out(
        self, others: Sequence[Example], tiles: Sequence[Example], corners: tf.Tensor, shares: mixing.Shares | None
    ) -> Example:
        """The labels of this example and the others, on a canvas that shows each of the tiles at its corner."""
        join = functools.partial(collage, corners=corners, size=self.size)
        shares = shares or functools.partial(mixing.counted_shares, join, tiles)
        job = Job(Collage(), (), (tf.stack(self.size), corners))
        return self._mixed(others, "instances", tiles, mixing.joining(join, self.size), shares, job)

    def _mapped(self, name: str, photo: Image, function: Callable[[tf.Tensor], tf.Tensor]) -> Image:
        def make() -> tf.Tensor:
            return self.field(name, Image).each(lambda frame: _in_bytes(function(frame)), tf.uint8)

        pixels = self._if_wanted(make, *map(photo.length, photo.axes))
        return replace(photo, value=pixels, size=self.size, pending=IDENTITY, colors=(), turned_size=None)

    def _on(self, axis: str) -> dict[str, Field]:
        if axis not in self.axes:
            raise ConfigError(unknown("axis", axis, self.axes))
        return {name: found for name, found in self.fields.items() if axis in found.axes}

    def _in_view(self, kind: type[Kind]) -> dict[str, Kind]:
        return {name: found for name, found in self.find(kind).items() if getattr(found, "view", None) == self.view}

    def _photos(self) -> dict[str, Image]:
        photos = {name: image for name, image in self._in_view(Image).items() if image.channels == 3}
        if not (self.canvas and photos):
            raise ConfigError(f"needs an RGB image, but the fields are: {', '.join(self.fields)}.")
        return photos

    def _with_color(self, step: Color) -> Example:
        return self.set(
            **{name: replace(old, colors=followed_by(old.colors, step)) for name, old in self._photos().items()}
        )

    def _if_wanted(self, make: Callable[[], tf.Tensor], *lengths: Any, channels: int = 3) -> tf.Tensor:
        shape = [*lengths, *self.size, channels]
        pixels = make() if self.gate is None else tf.cond(self.gate, make, lambda: tf.zeros(shape, np.uint8))
        return tf.ensure_shape(_in_bytes(pixels), [side if isinstance(side, int) else None for side in shape])


def _in_bytes(pixels: tf.Tensor) -> tf.Tensor:
    if pixels.dtype != tf.uint8:
        raise PluginError(f"must return uint8 pixels, not {pixels.dtype.name}. `feedline.to_uint8` rounds them.")
    return pixels


def _outline(example: Example) -> dict[str, object]:
    return {name: (type(found), found.axes) for name, found in example.fields.items()}

"""The base of all fields that are made of pixels. They stay encoded until they are rendered."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf

from feedline.base.tensors import check, dimension, select
from feedline.errors import ConfigError, PluginError
from feedline.example.field import Role
from feedline.example.planar import Join, Planar
from feedline.geometry.region import shown
from feedline.geometry.transform import IDENTITY, Form, Transform
from feedline.render import sampling
from feedline.render.decode.values import TOO_NARROW, stored_size
from feedline.render.renderer import Renderer
from feedline.render.warp import Warp

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example
    from feedline.plugin.record import Record

Dtype = Literal["uint8", "uint16", "int32", "float32"]
_DTYPES = (tf.uint8, tf.uint16, tf.int32, tf.float32)


@dataclass(frozen=True, eq=False)
class Raster(Planar):
    """Values on the grid of pixels, such as depth or the bands of a satellite image. Colour steps leave them alone.

    The value is `[*axes, H, W]` or `[*axes, H, W, channels]` of uint8, uint16, int32 or float32; or the bytes of PNG or
    TIFF files. `pad_value` fills the canvas and means "no data": like NaN, it is never blended.
    """

    kind: ClassVar[str] = "raster"
    stored: ClassVar[Mapping[str, Any]] = {"type": "bytes", "channels": 1}
    waits: ClassVar[bool] = True
    layer: ClassVar[int] = 1

    _: KW_ONLY
    role: Role = "feature"
    size: Any = None
    """Its (height, width) before any waiting warp. Unset: measured from the value."""
    channels: int | None = 1
    """How many channels a file decodes to. None leaves that dimension out."""
    dtype: Dtype = "float32"
    """The type that a file decodes to."""
    interpolation: Literal["linear", "nearest"] = "linear"
    """How a warp samples it. Ids need `nearest`, since a blend of two ids is a third."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is None:
            object.__setattr__(self, "size", self._measured())

    # What a subclass may override

    def decoded(self, stored: tf.Tensor) -> tf.Tensor:
        """The value that the numbers of a file or of a record stand for."""
        return stored

    def turned(self, value: tf.Tensor, transform: Transform, sources: tf.Tensor) -> tf.Tensor:
        """For values that have a direction or a length: what the resampled ones become under `transform`.

        `value` is already on the new canvas of H × W pixels. `sources` [H, W, 2] holds, for each of them, the x and y
        in the old raster that it was sampled at.
        """
        return value

    def combined(self, sources: Sequence[Self], join: Join) -> Self:
        lengths = {tuple(each.value.shape[: len(self.axes)]) for each in sources}
        if len(lengths) > 1 or None in lengths.pop():
            raise ConfigError(f"rows differ in their length on {self.axes[0]!r}. Put `sample_frames` before it.")
        return self.with_value(sources[0]._from_planes(join([each._planes() for each in sources])))

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        if self.role == "label" or self.interpolation == "nearest":
            raise ConfigError("its values cannot be blended. Use `cutmix` or `mosaic`, which keep them.")

        def blend(planes: list[tf.Tensor]) -> tf.Tensor:
            own, theirs = (tf.cast(each, tf.float32) for each in planes)
            mixed = own * share + theirs * (1 - share)
            if self._no_data is not None:
                mixed = tf.where((own == self._no_data) | (theirs == self._no_data) | tf.math.is_nan(mixed), own, mixed)
            return tf.cast(mixed if planes[0].dtype.is_floating else tf.floor(mixed + 0.5), planes[0].dtype)

        return self.combined([self, other], blend)

    def hidden(self, where: tf.Tensor) -> Self:
        if "instances" not in self.axes:  # `combine` replaces its covered pixels
            return self
        where = where[..., None] if self._has_channels else where
        return self.with_value(tf.where(where, tf.cast(self._fill(None), self.value.dtype), self.value))

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        """The first three channels, or the first one, stretched over their range."""
        values = self._planes().numpy().astype(np.float32)
        values = values[..., :3] if self._has_channels and self.value.shape[-1] > 2 else values[..., :1]
        known = np.isfinite(values) & (values != self.pad_value)
        if known.any():
            low, high = values[known].min(), values[known].max()
            levels = np.where(known, (values - low) / max(high - low, 1e-30), 0)
            panels.picture(name, np.ma.masked_array(levels, ~known) if values.shape[-1] == 1 else levels)
            panels.note(f"{name}: {low:g} to {high:g}")

    @classmethod
    def read(cls, value: tf.Tensor, axes: tuple[str, ...], record: Record, key: str, size: Any, **options: Any) -> Self:
        if value.dtype == tf.string:
            check(tf.size(value) > 0, key, "it holds no file.")
            size = stored_size(tf.reshape(value, [-1])[0], key, options.get("channels", cls.channels))
            with tf.control_dependencies(record.check_size(size, key)):
                return cls(tf.identity(value), axes, size=size, **options)
        made = cls(value, axes, **options)
        stored = tf.cast(value, made.dtype)
        if stored.dtype != value.dtype and not stored.dtype.is_floating:
            check(tf.cast(stored, value.dtype) == value, key, TOO_NARROW % made.dtype, value)
        return made.with_value(made.decoded(stored))

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray | None:
        depth = 200 - 150 * masks.max(0, initial=0)
        return np.repeat(depth[..., None], options.get("channels") or 1, -1).astype(np.uint8)

    # What all rasters share

    @property
    def encoded(self) -> bool:
        """Whether the value still holds files, and not pixels."""
        return bool(self.value.dtype == tf.string)

    @property
    def upright_size(self) -> tuple[Any, Any]:
        """The (height, width) that a new raster's labels refer to."""
        return self.size

    def wanted(self) -> str | None:
        rank = self.value.shape.rank
        if self.encoded or (self.value.dtype in _DTYPES and (rank is None or rank - len(self.axes) in (2, 3))):
            return None
        shape = ", ".join([*self.axes, "height", "width"])
        return f"takes [{shape}] or [{shape}, channels] of uint8, uint16, int32 or float32"

    def decode(self, renderer: Renderer) -> Self:
        """The field with its files turned into pixels, and everything else still waiting."""
        if not self.encoded:
            return self

        def one(file: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies(self._check_file(stored_size(file, None, self.channels))):
                values = renderer.values(tf.identity(file), tf.as_dtype(self.dtype), self.channels or 1)
            return values if self.channels else values[..., 0]

        return replace(self, value=self.decoded(self.each(one, tf.as_dtype(self.dtype))))

    def each(self, function: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        """The results of a function for each entry of the axes, such as each frame of a clip."""

        def over(value: tf.Tensor, depth: int) -> tf.Tensor:
            if not depth:
                return function(value)
            inner = tf.autograph.experimental.do_not_convert(lambda entry: over(entry, depth - 1))
            return tf.map_fn(inner, value, fn_output_signature=dtype)

        return over(self.value, len(self.axes))

    def with_value(self, value: Any) -> Self:
        return replace(self, value=value, pending=None, size=None)

    def plan(self, example: Example) -> Warp:
        """For the renderer: the waiting warp, with the canvas that it leads to."""
        assert self.view is not None
        row = example.row
        return row.renderer.plan(self.pending or IDENTITY, example.views[self.view], self.size, row.training)

    def resolve(self, example: Example) -> Self:
        decoded = self.decode(example.row.renderer)
        if self.view is None or self.pending is None:
            return decoded
        decoded._require_sound()
        size, fill, value = example.views[self.view].size, self._fill(example.row.renderer), decoded.value
        centers = sampling.pixel_centers(size)
        if self.pending.form == Form.CURVED:
            sources = self.pending.inverse().apply(centers)
            inside = tf.reduce_all((sources >= 0) & (sources <= tf.cast(tf.stack(self.size[::-1]), tf.float32)), -1)
            sources = tf.where(inside[..., None], sources, 0.0)
            value = decoded._sampled(example.row.renderer, sources, inside, fill)
        else:
            warp = self.plan(example)
            sources = warp.to_source.apply(centers)
            if value.dtype == tf.uint8 and self.interpolation == "nearest" and not decoded._has_channels:
                value = decoded._as_one_axis(lambda masks: example.row.renderer.masks(masks, warp, False, int(fill)))
            else:
                value = decoded._sampled(example.row.renderer, sources, shown(warp.edges, size), fill)
        shape = [*decoded.value.shape[: len(self.axes)], *(side if isinstance(side, int) else None for side in size)]
        value = tf.ensure_shape(value, [*shape, *decoded.value.shape[len(shape) :]])
        return self.with_value(self.turned(value, self.pending, sources))

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        size = tuple(select(condition, *pair) for pair in zip(self.size, otherwise.size, strict=True))
        if self.encoded == otherwise.encoded:
            return replace(super().merge(condition, otherwise, example), size=size)
        renderer = example.row.renderer
        value = tf.cond(condition, lambda: self.decode(renderer).value, lambda: otherwise.decode(renderer).value)
        first, second = replace(self, value=value, size=size), replace(otherwise, value=value)
        return Planar.merge(first, condition, second, example)

    def describe(self) -> Self:
        return replace(super().describe(), size=())

    def _measured(self) -> tuple[Any, Any]:
        if self.encoded:
            return stored_size(tf.reshape(self.value, [-1])[0], None, self.channels)
        first, rank = len(self.axes), self.value.shape.rank
        if rank is not None and rank < first + 2:  # `wanted` reports the wrong rank
            return 0, 0
        return dimension(self.value, first), dimension(self.value, first + 1)

    def _fill(self, renderer: Renderer | None) -> Any:
        return self.pad_value

    @property
    def _no_data(self) -> float | None:
        """Besides NaN."""
        return None if math.isnan(self.pad_value) else self.pad_value

    @property
    def _has_channels(self) -> bool:
        return bool(self.value.shape.rank == len(self.axes) + 3)

    def _require_sound(self) -> None:
        """A renderer that is handed another type or rank than it expects would leave its buffer unpainted."""
        if wanted := self.wanted():
            held = f"{self.value.dtype.name} {self.value.shape}"
            raise PluginError(f"a field holds {held}, but {type(self).__name__} on the axes {self.axes} {wanted}.")
        dtype, fill = self.value.dtype, self.pad_value
        if dtype.is_integer and not (dtype.min <= fill <= dtype.max and fill == int(fill)):
            raise ConfigError(f"a {self.kind} of {dtype.name} cannot hold the `pad_value` {fill:g}. Set its `dtype`.")

    def _check_file(self, size: tuple[Any, Any]) -> list[tf.Operation]:
        problem = "a file is {} × {} pixels, where the first is {} × {}. Store all in one size."
        return check((size[0] == self.size[0]) & (size[1] == self.size[1]), None, problem, *size, *self.size)

    def _sampled(self, renderer: Renderer, sources: tf.Tensor, inside: tf.Tensor, fill: Any) -> tf.Tensor:
        planes = self._planes()
        if self.interpolation == "nearest":
            planes = sampling.nearest(planes, sources)
        else:
            planes = renderer.bilinear(planes, sources, self._no_data)
        inside = inside[..., None] if self._has_channels else inside
        return tf.where(inside, self._from_planes(planes), tf.cast(fill, planes.dtype))

    def _as_one_axis(self, render: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """Pass the value through a function that takes exactly one axis."""
        if len(self.axes) < 2:
            return render(self.value) if self.axes else render(self.value[None])[0]
        lengths, rest = tf.split(tf.shape(self.value), [len(self.axes), self.value.shape.rank - len(self.axes)])
        made = render(tf.reshape(self.value, tf.concat([[tf.reduce_prod(lengths)], rest], 0)))
        shaped = tf.reshape(made, tf.concat([lengths, tf.shape(made)[1:]], 0))
        return tf.ensure_shape(shaped, [*self.value.shape[: len(self.axes)], *made.shape[1:]])

    def _planes(self) -> tf.Tensor:
        """[H, W, K]: the channels of all entries, side by side."""
        value, count = self.value if self._has_channels else self.value[..., None], len(self.axes)
        if not count:
            return value
        value = tf.transpose(value, [count, count + 1, *range(count), count + 2])
        height, width, *rest = (dimension(value, axis) for axis in range(count + 3))
        return tf.reshape(value, [height, width, math.prod(rest)])

    def _from_planes(self, planes: tf.Tensor) -> tf.Tensor:
        """The reverse of `_planes`, at any size."""
        count, channels = len(self.axes), dimension(self.value, -1) if self._has_channels else 1
        if count:
            lengths = [dimension(self.value, axis) for axis in range(count)]
            planes = tf.reshape(planes, [dimension(planes, 0), dimension(planes, 1), *lengths, channels])
            planes = tf.transpose(planes, [*range(2, count + 2), 0, 1, count + 2])
        return planes if self._has_channels else planes[..., 0]

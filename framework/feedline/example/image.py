"""The two rasters of bytes, which the renderers have fast paths for: pictures and masks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf

from feedline.base.tensors import dimension
from feedline.example.field import Role
from feedline.example.raster import Dtype, Raster
from feedline.geometry.region import row_spans
from feedline.geometry.transform import IDENTITY, Form
from feedline.geometry.view import View
from feedline.render import job as jobs
from feedline.render.color import Colors, chosen
from feedline.render.decode.header import checked_masks, encoded_size
from feedline.render.job import Choice, Job
from feedline.render.renderer import MOST_CHANNELS, Renderer
from feedline.render.sampling import NEAREST_BIAS
from feedline.render.warp import Warp

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example
    from feedline.plugin.record import Record

_FRAMES_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Image(Raster):
    """An image file, or uint8 pixels [H, W, channels]. Colour steps change only those of three channels, RGB.

    With the axis `time` it is a clip, whose frames share every warp and every colour step.
    """

    kind: ClassVar[str] = "image"
    layer: ClassVar[int] = 0
    suffixes: ClassVar[tuple[str, ...]] = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp")
    """Of the files that `predict` looks for in a folder, to hand them to `from_file`."""

    _: KW_ONLY
    channels: int = 3
    dtype: Dtype = "uint8"
    colors: Colors = ()
    turned_size: Any = None  # of a new image whose `pending` turns it upright
    job: Job | None = None  # makes the pixels that `pending` and `colors` wait on, in place of an encoded `value`

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoded:
            object.__setattr__(self, "job", None)

    def wanted(self) -> str | None:
        wanted = None if self.encoded else self._unless(tf.uint8, None, None, self.channels)
        remedy = "`feedline.to_uint8` rounds floats, a target's `finish` may make them, and a Raster keeps any values"
        return wanted and f"{wanted}. {remedy}"

    @property
    def upright_size(self) -> tuple[Any, Any]:
        return self.turned_size or self.size

    def from_file(self, file: tf.Tensor, record: Record, key: str) -> Image:
        """For `predict`: a field like this one, of a file that is in no dataset. A clip must override it."""
        return record.image(file, key, channels=self.channels, view=self.view)

    def decode(self, renderer: Renderer) -> Self:
        if not self.encoded:
            return self
        if self.job:
            return replace(self, value=renderer.paint(self._whole()))
        return replace(self, value=self._frames(lambda file: renderer.decode(file, self.channels), tf.uint8))

    def with_value(self, value: Any) -> Self:
        return replace(super().with_value(value), colors=(), turned_size=None, job=None)

    def resolve(self, example: Example) -> Self:
        renderer = example.row.renderer
        if self.view is None or (self.pending is None and not self.colors):
            return self.decode(renderer)
        self._require_sound()
        if self.channels > MOST_CHANNELS or (self.pending and self.pending.form == Form.CURVED):
            return super().resolve(example)
        if not self.axes:
            return self.with_value(renderer.paint(self._waiting(example)))
        warp, frames = self.plan(example), replace(self, value=self._frames(tf.identity, self.value.dtype))

        def painted(clip: tf.Tensor) -> tf.Tensor:
            source = jobs.source(clip, self.size, self.channels)
            return renderer.paint_frames(jobs.warped(source, self.size, self.channels, warp, self.colors))

        shape = [*self.value.shape[: len(self.axes)], *warp.shape(), self.channels]
        return self.with_value(tf.ensure_shape(frames._as_one_axis(painted), shape))

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        colors = chosen(condition, self.colors, otherwise.colors)
        alike = self.job is otherwise.job and self.encoded == otherwise.encoded
        if alike or not (self.job or otherwise.job or (self._takes_jobs and example.row.renderer.defers)):
            return replace(super().merge(condition, otherwise, example), colors=colors)
        job, nothing = Job(Choice(), (self._start(), otherwise._start()), (condition,)), tf.constant("")
        merged = Raster.merge(replace(self, value=nothing), condition, replace(otherwise, value=nothing), example)
        return replace(merged, colors=colors, job=job)

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        return replace(Raster.blended(replace(self, role="feature"), other, share), role=self.role)

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        """The view's panel gets its first RGB picture, and each other picture a panel of its own."""
        if self.channels not in (1, 3):
            return super().draw(name, example, panels)
        frames = self.value.numpy().reshape(-1, *self.value.shape[-3:])
        first = self.view if self.view and self.channels == 3 and self.view not in panels.axes else name
        for number in np.unique(np.linspace(0, len(frames) - 1, min(len(frames), _FRAMES_SHOWN)).astype(int)):
            title = f"{name}, frame {number}" if number else first
            panels.picture(f"{title} (field)" if title in panels.axes else title, frames[number])

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        return np.array([[40, 60, 90], [230, 200, 70]], np.uint8)[masks.max(0, initial=0)]

    def describe(self) -> Self:
        return replace(super().describe(), colors=(), turned_size=None, job=None)

    @property
    def _takes_jobs(self) -> bool:
        """A clip, and a subclass with hooks of its own, are rendered wherever a step needs their pixels."""
        return type(self) is Image and self.view is not None and not self.axes and self.channels <= MOST_CHANNELS

    def _start(self) -> Job:
        return self.job or jobs.source(self.value, self.size, self.channels)

    def _whole(self) -> Job:
        return jobs.warped(self._start(), self.size, self.channels, Warp.of(IDENTITY, View.of(self.size)))

    def _waiting(self, example: Example, fill: bool = False) -> Job:
        """The job that resolves it. With `fill`, all outside the visible region is filled even if nothing waits."""
        self._require_sound()
        if fill or self.pending or self.colors:
            return jobs.warped(self._start(), self.size, self.channels, self.plan(example), self.colors)
        return self._whole() if example.row.renderer.defers else self._start()

    def _made_by(self, job: Job, example: Example) -> Self:
        """The picture that a job paints on the example's canvas."""
        renderer = example.row.renderer
        if renderer.defers:
            made = replace(self, value="", size=example.size, job=job)
        else:
            made = replace(self, value=example._if_wanted(lambda: renderer.paint(job), channels=self.channels))
        return replace(made, size=example.size, pending=None, colors=(), turned_size=None)

    def _measurable(self, example: Example) -> Self:
        """With nothing waiting but its job, whose picture the painter can then take the means of."""
        if self.pending is IDENTITY and not self.colors and self.job and isinstance(self.job.work, jobs.Filtered):
            return self
        return replace(self._made_by(self._waiting(example, fill=True), example), pending=IDENTITY)

    def _measured(self) -> tuple[Any, Any]:
        if not self.encoded:
            return super()._measured()
        return encoded_size(tf.reshape(self.value, [-1])[0] if self.axes else self.value)

    def _fill(self, renderer: Renderer | None) -> Any:
        return renderer.fill(self.channels) if renderer else 0

    @property
    def _no_data(self) -> None:
        return None

    def _frames(self, function: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        """Of each frame. Files are checked for their size first."""

        def checked(file: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies(self._check_file(encoded_size(file))):
                return function(tf.identity(file))

        return self.each(checked if self.axes else function, dtype) if self.encoded else self.value


@dataclass(frozen=True, eq=False)
class Masks(Raster):
    """uint8 [N, H, W], sampled at the nearest pixel, or N PNG files of the given `size`.

    Masks of ids, and those without an axis, are filled with `pad_value`; all others with 0.
    """

    kind: ClassVar[str] = "masks"
    stored: ClassVar[Mapping[str, Any]] = {"type": "bytes", "axis": "instances"}

    axes: tuple[str, ...] = ("instances",)
    _: KW_ONLY
    role: Role = "label"
    channels: None = None
    dtype: Dtype = "uint8"
    interpolation: Literal["nearest"] = "nearest"
    binary: bool = True
    """Whether a file gives 1 wherever it is not 0. If false, it gives its grey levels or palette indices, as ids."""

    def wanted(self) -> str | None:
        return None if self.encoded else self._unless(tf.uint8, None, None)

    def decode(self, renderer: Renderer) -> Self:
        if not self.encoded:
            return self
        return replace(self, value=self._render(renderer, Warp.of(IDENTITY, View.of(self.size))))

    def resolve(self, example: Example) -> Self:
        if self.view is None or self.pending is None or self.pending.form == Form.CURVED:
            return super().resolve(example)
        self._require_sound()
        return self.with_value(self._render(example.row.renderer, self.plan(example)))

    def at(self, example: Example, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        """uint8 [*axes, R, C]: each mask on the canvas, at its int32 `rows` [*axes, R] and `columns` [*axes, C].

        Of masks that are still files, nothing else is drawn.
        """
        if not (self.encoded and self.view and len(self.axes) == 1):
            masks, lead = self.resolve(example).value, len(self.axes)
            return tf.gather(
                tf.gather(masks, rows, axis=lead, batch_dims=lead), columns, axis=lead + 1, batch_dims=lead
            )
        self._require_sound()
        warp, renderer = self.plan(example), example.row.renderer
        x, y = tf.cast(columns[:, None], tf.float32) + 0.5, tf.cast(rows[..., None], tf.float32) + 0.5
        u, v, w = (row[0] * x + (row[1] * y + row[2]) for row in map(tf.unstack, tf.unstack(warp.to_source.matrix)))
        u, v = (u / w, v / w) if warp.to_source.form == Form.PROJECTIVE else (u, v)
        (height, width), count = self.size, dimension(rows, 1) * dimension(columns, 1)
        row = tf.clip_by_value(tf.cast(v + NEAREST_BIAS, tf.int32), 0, height - 1)
        column = tf.clip_by_value(tf.cast(u + NEAREST_BIAS, tf.int32), 0, width - 1)
        places = tf.reshape(row * width + column, [-1, count])
        values = tf.reshape(renderer.masks_at(checked_masks(self.value, self.size), places, self.binary), tf.shape(u))
        first, end = tf.unstack(tf.gather(row_spans(warp.edges, warp.size), rows[..., None], axis=1), 2)
        inside = (columns[:, None] >= first) & (columns[:, None] < end)
        return tf.where(inside, values, tf.constant(self._fill(renderer), tf.uint8))

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        return self

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        if self.view is None or self.view not in example.views:
            return
        if not self.axes:
            return panels.ids(self.view, self.value.numpy(), int(self.pad_value))
        overlay = np.zeros((*self.value.shape[-2:], 4))
        for number, mask in enumerate(self.value.numpy().reshape(-1, *overlay.shape[:2])):
            overlay[mask > 0] = (*panels.color(number), 0.5)
        panels.picture(self.view, overlay)

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        return masks

    def _measured(self) -> tuple[Any, Any]:
        if self.encoded:
            raise ValueError("encoded masks need their `size`")
        return super()._measured()

    def _fill(self, renderer: Renderer | None) -> int:
        return 0 if self.axes and self.binary else int(self.pad_value)

    def _render(self, renderer: Renderer, warp: Warp) -> tf.Tensor:
        def render(sources: tf.Tensor) -> tf.Tensor:
            sources = checked_masks(sources, self.size) if self.encoded else sources
            return renderer.masks(sources, warp, self.binary, self._fill(renderer))

        return tf.ensure_shape(self._as_one_axis(render), [*self.value.shape[: len(self.axes)], *warp.shape()])

"""Fields made of pixels. They stay encoded until they are rendered."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import tensorflow as tf

from feedline.example.field import Role
from feedline.example.planar import Planar
from feedline.geometry.transform import IDENTITY
from feedline.geometry.view import View
from feedline.pixels.color import Color, fuse
from feedline.pixels.header import checked_masks, encoded_size
from feedline.pixels.renderer import Renderer, Warp
from feedline.tensors import dimension, select, split_shared

if TYPE_CHECKING:
    from feedline.example.example import Example
    from feedline.panels import Panels


@dataclass(frozen=True, eq=False)
class Raster(Planar):
    """Image files or uint8 pixels. `size` is the (height, width) of the value, before any pending warp."""

    _: KW_ONLY
    size: Any = None

    @property
    def encoded(self) -> bool:
        return bool(self.value.dtype == tf.string)

    def decode(self, renderer: Renderer) -> Self:
        """The field with its files turned into pixels, and everything else still waiting."""
        raise NotImplementedError

    def with_value(self, value: Any) -> Self:
        return replace(self, value=value, pending=None, size=None)

    def plan(self, example: Example) -> Warp:
        assert self.view is not None
        return example.row.renderer.plan(self.pending or IDENTITY, example.views[self.view], self.size)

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


@dataclass(frozen=True, eq=False)
class Image(Raster):
    """An image file, or uint8 pixels [H, W, channels]. Colour steps change only those of three channels, RGB."""

    _: KW_ONLY
    role: Role = "feature"
    channels: int = 3
    colors: tuple[Color, ...] = ()
    turned_size: Any = None  # of a new image whose `pending` turns it upright

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is None:
            value = self.value
            size = encoded_size(value) if self.encoded else (dimension(value, 0), dimension(value, 1))
            object.__setattr__(self, "size", size)

    def wanted(self) -> str | None:
        wanted = None if self.encoded else self._unless(tf.uint8, None, None, self.channels)
        return wanted and f"{wanted}. `feedline.to_uint8` rounds floats, and a target's `finish` may make them"

    @property
    def upright_size(self) -> tuple[Any, Any]:
        """The (height, width) that a new image's labels refer to."""
        return self.turned_size or self.size

    def decode(self, renderer: Renderer) -> Self:
        return replace(self, value=renderer.decode(self.value, self.channels)) if self.encoded else self

    def with_value(self, value: Any) -> Self:
        return replace(super().with_value(value), colors=(), turned_size=None)

    def resolve(self, example: Example) -> Self:
        if self.view is None or (self.pending is None and not self.colors):
            return self.decode(example.row.renderer)
        pixels, plan = example.row.renderer.image(self.value, self.channels, self.plan(example), fuse(self.colors))
        example.row.render_plans.extend([plan] if plan else [])
        return self.with_value(pixels)

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        shared, mine, theirs = split_shared(self.colors, otherwise.colors)
        colors = (
            *shared,
            *(type(step)(tf.where(condition, step.value, step.neutral)) for step in mine),
            *(type(step)(tf.where(condition, step.neutral, step.value)) for step in theirs),
        )
        return replace(super().merge(condition, otherwise, example), colors=colors)

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        panels.picture(self.view if self.view and self.channels == 3 else name, self.value.numpy())

    def describe(self) -> Self:
        return replace(super().describe(), colors=(), turned_size=None)


@dataclass(frozen=True, eq=False)
class Masks(Raster):
    """uint8 [N, H, W], sampled at the nearest pixel, or N PNG files of the given `size`.

    A file gives 1 where it is not 0. With `binary=False` it gives its grey levels or palette indices, as class ids.
    """

    axes: tuple[str, ...] = ("instances",)
    _: KW_ONLY
    binary: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is None:
            if self.encoded:
                raise ValueError("encoded masks need their `size`")
            object.__setattr__(self, "size", (dimension(self.value, -2), dimension(self.value, -1)))

    def wanted(self) -> str | None:
        return None if self.encoded else self._unless(tf.uint8, None, None)

    def decode(self, renderer: Renderer) -> Self:
        if not self.encoded:
            return self
        return replace(self, value=self._render(renderer, Warp.of(IDENTITY, View.of(self.size))))

    def resolve(self, example: Example) -> Self:
        if self.view is None or self.pending is None:
            return self.decode(example.row.renderer)
        return self.with_value(self._render(example.row.renderer, self.plan(example)))

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        if self.view is None or self.view not in example.views:
            return
        overlay = np.zeros((*self.value.shape[-2:], 4))
        for number, mask in enumerate(self.value.numpy().reshape(-1, *overlay.shape[:2])):
            overlay[mask > 0] = (*panels.color(number), 0.5)
        panels.picture(self.view, overlay)

    def _render(self, renderer: Renderer, warp: Warp) -> tf.Tensor:
        sources = self.value if self.axes else self.value[None]
        masks = renderer.masks(checked_masks(sources, self.size) if self.encoded else sources, warp, self.binary)
        return masks if self.axes else masks[0]

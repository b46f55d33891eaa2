"""Labels that lie on a picture and follow its geometry."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import tensorflow as tf

from feedline.example.field import Classes, Field
from feedline.geometry import region, tight
from feedline.geometry.transform import IDENTITY, Form, Transform
from feedline.geometry.view import View

if TYPE_CHECKING:
    from feedline.example.example import Example
    from feedline.panels import Panels


@dataclass(frozen=True, eq=False)
class Planar(Field):
    """A field on the canvas of a view. With `view=None` it is frozen in the frame that it has.

    Warps only add to `pending`. A subclass says in `placed` what the composed transform does to its value.
    """

    _: KW_ONLY
    view: str | None = "image"
    pending: Transform | None = None

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        """The value after `transform`, cut to what is visible in `view`."""
        raise NotImplementedError

    def warp(self, step: Transform) -> Self:
        return replace(self, pending=(self.pending or IDENTITY).then(step))

    def with_value(self, value: Any) -> Self:
        return replace(self, value=value, pending=None)

    def resolve(self, example: Example) -> Self:
        if self.pending is None or self.view is None or self.view not in example.views:
            return self
        return self.with_value(self.placed(self.pending, example.views[self.view]))

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        merged = super().merge(condition, otherwise, example)
        if self.pending is otherwise.pending:
            return merged
        return replace(merged, pending=(self.pending or IDENTITY).merge(condition, otherwise.pending or IDENTITY))

    def describe(self) -> Self:
        return replace(super().describe(), pending=None)


@dataclass(frozen=True, eq=False)
class Boxes(Planar):
    """float32 [..., 4]: xmin, ymin, xmax, ymax in pixels.

    An instance whose box has left the picture is dropped from every field, unless `drops` is false.
    A slanted box is drawn around its corners, around the `ellipse` inside it, or around its entry in the field `masks`.
    """

    axes: tuple[str, ...] = ("instances",)
    _: KW_ONLY
    drops: bool = True
    ellipse: bool = False
    masks: str | None = None

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 4)

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        boxes = region.visible_boxes(self.value, transform, view)
        if self.ellipse and transform.form != Form.ALIGNED:
            return tight.within(boxes, tight.around_ellipses(self.value, transform))
        return boxes

    def resolve(self, example: Example) -> Self:
        placed, name = super().resolve(example), self.masks or ""
        if placed is self or not self.pending or self.pending.form == Form.ALIGNED or name not in example:
            return placed
        masks: Any = example.fields[name]

        def tightened() -> tf.Tensor:
            bounds, shown = tight.around_masks(example.field(name).value)
            # An instance that never had a mask keeps its box. One whose mask is out of sight loses it.
            had = tf.cond(
                tf.reduce_all(shown),
                lambda: shown,
                lambda: tight.around_masks(masks.decode(example.row.renderer).value)[1],
            )
            return tf.where(had[..., None], tight.within(placed.value, bounds), placed.value)

        boxes = tf.cond(tight.slants(self.pending), tightened, lambda: placed.value)
        return placed.with_value(tf.ensure_shape(boxes, placed.value.shape))

    def mended(self, size: tuple[Any, Any]) -> tf.Tensor:
        """The boxes with inverted sides swapped, cut to an image of (height, width) `size`. NaN gives an empty box."""
        low, high, extent = (
            self.value[..., :2],
            self.value[..., 2:],
            tf.cast(tf.stack([*size[::-1]] * 2), self.value.dtype),
        )
        sound = tf.clip_by_value(tf.concat([tf.minimum(low, high), tf.maximum(low, high)], -1), 0, extent)
        return tf.where(tf.reduce_any(tf.math.is_nan(self.value), -1, keepdims=True), tf.zeros_like(sound), sound)

    def repair(self, name: str, example: Example) -> Example:
        """An instance whose mended box has no area is dropped."""
        if self.view is None or self.view not in example.views:
            return example
        stored = example.field(name, Boxes)
        sound = stored.mended(example.views[self.view].size)
        changed = tf.math.count_nonzero(tf.reduce_any(sound != stored.value, -1))
        example = example.set(**{name: sound}).count("repaired_boxes", changed)
        survivors = example.fields[name].survivors()
        return example if survivors is None else example.keep(self.axes[0], survivors)

    def uncut(self) -> tf.Tensor:
        """Where the boxes of this unresolved field would be if no canvas had cut them."""
        return self.value if self.pending is None else region.moved_boxes(self.value, self.pending)

    def survivors(self) -> tf.Tensor | None:
        if not (self.drops and self.view and len(self.axes) == 1):
            return None
        return tf.reduce_all(self.value[:, 2:] - self.value[:, :2] > 1e-3, 1)

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        if self.view is None or self.view not in example.views:
            return
        boxes = self.value.numpy().reshape(-1, 4)
        classes = [field for field in example.find(Classes).values() if field.axes == self.axes]
        ids = classes[0].value.numpy().reshape(-1).tolist() if classes else range(len(boxes))
        for (left, top, right, bottom), number in zip(boxes, ids, strict=False):
            axes, color = panels[self.view], panels.color(number)
            axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], color=color, linewidth=1.2)
            if classes:
                panels.tag(self.view, left, top, panels.legible(classes[0].names.get(number, number), number), color)


@dataclass(frozen=True, eq=False)
class Keypoints(Planar):
    """float32 [..., K, 3]: x and y in pixels, and a visibility of 0 (unlabelled), 1 (occluded) or 2 (visible).

    The last of `axes` names the K parts. A point that a canvas cuts off keeps its place and gets visibility 0.
    `pairs` are the parts that a mirror swaps: None if nobody has said, and empty if there are none.
    The batch gets `<name>` [..., K, 2] and `<name>_visibility` [..., K]. With `weights`, one for each part, it also
    gets `<name>_weights` [..., K], which is 0 wherever the visibility is.
    """

    axes: tuple[str, ...] = ("instances", "keypoints")
    _: KW_ONLY
    pairs: tuple[tuple[int, int], ...] | None = None
    names: tuple[str, ...] = ()
    limbs: tuple[tuple[int, int], ...] = ()
    weights: tuple[float, ...] = ()

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 3)

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        points = transform.apply(self.value[..., :2])
        visibility = tf.where(view.contains(points), self.value[..., 2], 0.0)
        return tf.concat([points, visibility[..., None]], -1)

    def outputs(self, name: str) -> dict[str, tf.Tensor]:
        visibility = self.value[..., 2]
        weights = {f"{name}_weights": tf.sign(visibility) * self.weights} if self.weights else {}
        return {name: self.value[..., :2], f"{name}_visibility": tf.cast(visibility, tf.int32), **weights}

    def from_outputs(self, name: str, row: Mapping[str, tf.Tensor]) -> Self:
        visibility = row.get(f"{name}_visibility", 2 * tf.ones_like(row[name][..., 0]))
        return self.with_value(tf.concat([row[name], tf.cast(visibility, row[name].dtype)[..., None]], -1))

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        if self.view is None or self.view not in example.views:
            return
        left_parts = {left for left, _ in self.pairs or ()}
        for points in self.value.numpy().reshape(-1, max(self.value.shape[-2], 1), 3):
            for limb in map(list, self.limbs):
                if points[limb, 2].all():
                    panels[self.view].plot(*points[limb, :2].T, color="white", linewidth=1)
            for part, (x, y, visibility) in enumerate(points):
                if visibility:
                    panels[self.view].plot(x, y, "o", markersize=3, color="lime" if part in left_parts else "red")

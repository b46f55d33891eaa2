"""Labels that lie on a picture and follow its geometry."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from feedline.errors import ConfigError
from feedline.example.field import Classes, Field
from feedline.geometry import region, tight
from feedline.geometry.transform import IDENTITY, Form, Transform, float_matrix
from feedline.geometry.view import View

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example
    from feedline.plugin.record import Record

Join = Callable[[list[tf.Tensor]], tf.Tensor]
"""Makes one array [H, W, K] of any type from that of each of several pictures, by choosing among their pixels."""
_MOST_COORDINATES = 8
_INNER = (np.indices((16, 16), np.float32).reshape(2, -1).T + 0.5) / 16  # points that stand for a shape's area


@dataclass(frozen=True, eq=False)
class Planar(Field):
    """The base of all kinds that lie on a picture, with coordinates in pixels, x before y.

    Warps do not change its value at once. They are composed, and a subclass says in `placed` what the result does to
    the value.
    """

    _: KW_ONLY
    view: str | None = "image"
    """The name of the picture that it lies on. With None, no warp moves it."""
    pending: Transform | None = None
    """The warps that have not been applied to `value` yet, as one transform, or None."""
    twin: str | None = None
    """In a stereo pair: the same field of the other camera. The two change places when left and right do."""

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        """The value after `transform`, in the same shape.

        `transform.apply(points)` moves points [..., 2], and `view.contains(points)` says which of the moved points no
        crop has removed. Mark or cut here what is no longer visible. Predictions of the field's name pass through it
        too, on their way back to the stored image.
        """
        raise NotImplementedError

    def corners(self) -> tf.Tensor:
        """float32 [..., 4, 2]: x and y of the four corners around each object, clockwise from its top left.

        A kind that outlines objects overrides it, so that filters and crops can judge them.
        """
        raise NotImplementedError

    @property
    def has_outline(self) -> bool:
        """Whether the kind overrides `corners`."""
        return type(self).corners is not Planar.corners

    def bounds(self) -> tf.Tensor:
        """float32 [..., 4]: xmin, ymin, xmax, ymax of the upright boxes around `corners`."""
        return tight.around_points(self.corners())

    def sides(self) -> tf.Tensor:
        """float32 [..., 2]: the width and height of each outline, in pixels."""
        corners = self.corners()
        return tf.norm(corners[..., 1:3, :] - corners[..., :2, :], axis=-1)

    def share_in(self, box: tf.Tensor) -> tf.Tensor:
        """float32 [...]: how much of each outline, from 0 to 1, lies in the box xmin, ymin, xmax, ymax."""
        points = self._inner_points()
        return tf.reduce_mean(tf.cast(tf.reduce_all((points >= box[:2]) & (points < box[2:]), -1), tf.float32), -1)

    def visible_share(self, example: Example) -> tf.Tensor:
        """Of an unresolved field: how much of each outline the waiting geometry leaves on the picture."""
        points = (self.pending or IDENTITY).apply(self._inner_points())
        return tf.reduce_mean(tf.cast(example.views[self.view or example.view].contains(points), tf.float32), -1)

    def hidden(self, where: tf.Tensor) -> Self:
        """The resolved field once the pixels `where` (bool [H, W]) are covered by another picture."""
        return self

    def combined(self, sources: Sequence[Self], join: Join) -> Self:
        """The field when pictures are joined, if it is not on the axis `instances`, whose entries are all kept.

        `sources` holds the resolved field of each picture. One that marks a single thing stays the row's own.
        """
        if self.axes:
            raise ConfigError(f"it lies on the axis {self.axes[0]!r}, and only `instances` are joined.")
        if any(_fills_a_canvas(each.value.shape) for each in sources):
            raise ConfigError("it seems to be made of pixels. Derive its kind from `feedline.Raster`.")
        return self

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        """As `combined`, when this picture gets `share` of each pixel and the other one the rest."""
        return self.combined([self, other], lambda planes: planes[0])

    @property
    def has_sides(self) -> bool:
        """Whether a mirror changes more than its coordinates."""
        return type(self).mirror is not Field.mirror

    @property
    def parts_axis(self) -> str | None:
        """The axis on which the field names parts, some of which are left and right."""
        return None

    def mirrored_order(self, name: str) -> list[int]:
        """The order of `parts_axis` in a mirror. All fields on that axis take it."""
        raise NotImplementedError

    def warp(self, step: Transform) -> Self:
        """The field with one more transform waiting. Plugins call `Example.warp`, which moves all fields."""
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

    def _inner_points(self) -> tf.Tensor:
        first, second, _, fourth = tf.split(self.corners(), 4, -2)
        return first + _INNER[:, :1] * (second - first) + _INNER[:, 1:] * (fourth - first)


@dataclass(frozen=True, eq=False)
class Boxes(Planar):
    """float32 [..., 4]: xmin, ymin, xmax, ymax in pixels.

    A box that a warp has slanted becomes the upright box around its corners, unless `ellipse` or `masks` is set.
    """

    kind: ClassVar[str] = "boxes"
    stored: ClassVar[Mapping[str, Any]] = {"axis": "instances", "shape": (4,)}

    axes: tuple[str, ...] = ("instances",)
    _: KW_ONLY
    drops: bool = True
    """Whether an instance whose box has left the picture is dropped from every field."""
    ellipse: bool = False
    """Fit a slanted box around the ellipse inside it, which is tighter for round objects."""
    masks: str | None = None
    """The name of a field of masks. A slanted box is then fitted around its instance's mask."""

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 4)

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        boxes = region.visible_boxes(self.value, transform, view)
        if self.ellipse and transform.form != Form.ALIGNED:
            return tight.within(boxes, tight.around_ellipses(self.value, transform))
        return boxes

    def resolve(self, example: Example) -> Self:
        placed, name = super().resolve(example), self.masks or ""
        if (
            placed is self
            or not self.pending
            or self.pending.form in (Form.ALIGNED, Form.CURVED)
            or name not in example
        ):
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

    def corners(self) -> tf.Tensor:
        return tf.gather(self.value, tight.CORNERS, axis=-1)

    def bounds(self) -> tf.Tensor:
        return self.value

    def sides(self) -> tf.Tensor:
        return self.value[..., 2:] - self.value[..., :2]

    def share_in(self, box: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(_area(tight.within(self.value, box)), _area(self.value))

    def visible_share(self, example: Example) -> tf.Tensor:
        plain = replace(self, ellipse=False, masks=None)
        return tf.math.divide_no_nan(_area(plain.resolve(example).value), _area(self.uncut()))

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        return np.asarray(tight.around_masks(tf.constant(masks))[0])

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

    def stand_in(self, size: tuple[Any, Any]) -> Self:
        return self.with_value(super().stand_in(size).value * float_matrix([[0, 0, size[1], size[0]]])[0])

    def uncut(self) -> tf.Tensor:
        """Where the boxes of this unresolved field would be if no canvas had cut them."""
        return self.value if self.pending is None else region.moved_boxes(self.value, self.pending)

    def survivors(self) -> tf.Tensor | None:
        if not (self.drops and self.view and len(self.axes) == 1):
            return None
        return tf.reduce_all(_sides(self.value) > 1e-3, 1)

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

    The last of `axes` names the K parts. A point that a canvas cuts off keeps its place and gets visibility 0. The
    batch gets `<name>` [..., K, 2] and `<name>_visibility` [..., K].
    """

    kind: ClassVar[str] = "keypoints"
    stored: ClassVar[Mapping[str, Any]] = {"axis": "instances"}
    example_options: ClassVar[Mapping[str, Any]] = {"pairs": ((0, 1),)}

    axes: tuple[str, ...] = ("instances", "keypoints")
    _: KW_ONLY
    pairs: tuple[tuple[int, int], ...] | None = None
    """The parts, by number, that a mirror swaps. Empty if there are none; None if unknown, which refuses a mirror."""
    names: tuple[str, ...] = ()
    """The name of each part."""
    limbs: tuple[tuple[int, int], ...] = ()
    """The pairs of parts that a preview joins by a line."""
    weights: tuple[float, ...] = ()
    """One for each part. If set, the batch also gets `<name>_weights` [..., K], which is 0 where the visibility is."""

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 3)

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        points = transform.apply(self.value[..., :2])
        visibility = tf.where(view.contains(points), self.value[..., 2], 0.0)
        return tf.concat([points, visibility[..., None]], -1)

    @classmethod
    def read(cls, value: tf.Tensor, axes: tuple[str, ...], record: Record, key: str, size: Any, **options: Any) -> Self:
        return cls(value, (*axes, f"{key}_parts"), **options)

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray:
        """Two points on the diagonal of each object's box."""
        low, high = np.split(Boxes.sample(masks, classes)[:, None], 2, -1)
        return np.pad(
            low + np.array([[0.25], [0.75]], np.float32) * (high - low), [(0, 0), (0, 0), (0, 1)], constant_values=2
        )

    def hidden(self, where: tf.Tensor) -> Self:
        points = self.value[..., :2]
        covered = region.covers(where, points)[..., None]
        return self.with_value(tf.concat([points, tf.where(covered, 0.0, self.value[..., 2:])], -1))

    def combined(self, sources: Sequence[Self], join: Join) -> Self:
        return self if len(self.axes) < 2 else super().combined(sources, join)

    @property
    def has_sides(self) -> bool:
        return self.pairs is None or len(self.pairs) > 0 or super().has_sides

    @property
    def parts_axis(self) -> str | None:
        return self.axes[-1] if self.axes else None

    def mirrored_order(self, name: str) -> list[int]:
        if self.pairs is None:
            raise ConfigError(
                f"mirrors {name!r}, but which keypoints are left and right is not stated. Set `format.skeleton` "
                "or `format.pairs`; `format.pairs=[]` says that there are none."
            )
        order = list(range(self.length(self.axes[-1])))
        for left, right in self.pairs:
            order[left], order[right] = right, left
        return order

    def outputs(self, name: str) -> dict[str, tf.Tensor]:
        visibility = self.value[..., 2]
        weights = {f"{name}_weights": tf.sign(visibility) * self.weights} if self.weights else {}
        return {name: self.value[..., :2], f"{name}_visibility": tf.cast(visibility, tf.int32), **weights}

    def stand_in(self, size: tuple[Any, Any]) -> Self:
        """In two opposite corners by turns, so that the box around them is the picture."""
        ones, corners = super().stand_in(size).value, float_matrix([[0, 0, 2], [size[1], size[0], 2]])
        return self.with_value(ones * tf.gather(corners, tf.range(tf.shape(ones)[-2]) % 2))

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


def _area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.maximum(_sides(boxes), 0), -1)


def _sides(boxes: tf.Tensor) -> tf.Tensor:
    low, high = tf.split(boxes, 2, -1)
    return high - low


def _fills_a_canvas(shape: tf.TensorShape) -> bool:
    """Whether two neighbouring dimensions are too long to be coordinates, or unknown."""
    long = [side is None or side > _MOST_COORDINATES for side in shape or ()]
    return any(first and second for first, second in itertools.pairwise(long))

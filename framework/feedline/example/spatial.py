"""Fields that lie in a 3D world. Its unit is the metre; x points forward, y left and z up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from feedline.base.tensors import select
from feedline.errors import ConfigError
from feedline.example.field import Classes, Field, Role
from feedline.example.planar import Join, Planar
from feedline.geometry.transform import Transform
from feedline.geometry.view import View

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example

_ABOVE = "bird's-eye view"
_AT_REST = np.eye(4, dtype=np.float32)
_CORNERS = np.array([(x, y, z) for z in (1, -1) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))], np.float32) / 2
_COS, _UP = np.diag(np.array([1, 1, 0], np.float32)), np.diag(np.array([0, 0, 1], np.float32))
_SIN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]], np.float32)
_WIRE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4, 3]  # every edge, then a diagonal that marks the front
_NEAREST = 0.1  # metres; a point must be this far in front of a camera to have a pixel


@dataclass(frozen=True, eq=False)
class Spatial(Field):
    """Moves only add to `pending`. A subclass says in `moved` what the composed 4×4 matrix does to its value."""

    _: KW_ONLY
    pending: tf.Tensor | None = None

    def moved(self, matrix: tf.Tensor) -> tf.Tensor:
        """The value after a 4×4 matrix, which acts on columns (x, y, z, 1)."""
        raise NotImplementedError

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, pending=matrix if self.pending is None else tf.matmul(matrix, self.pending))

    def with_value(self, value: Any) -> Self:
        return replace(self, value=value, pending=None)

    def resolve(self, example: Example) -> Self:
        return self if self.pending is None else self.with_value(self.moved(self.pending))

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        merged = super().merge(condition, otherwise, example)
        if self.pending is otherwise.pending:
            return merged
        pending = (_AT_REST if each.pending is None else each.pending for each in (self, otherwise))
        return replace(merged, pending=select(condition, *pending))

    def describe(self) -> Self:
        return replace(super().describe(), pending=None)


@dataclass(frozen=True, eq=False)
class Points3D(Spatial):
    """float32 [P, 3]: x (forward), y (left) and z (up), in metres.

    What else is known of each point goes into other fields on the same axis.
    """

    kind: ClassVar[str] = "points_3d"

    axes: tuple[str, ...] = ("points",)
    _: KW_ONLY
    role: Role = "feature"

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 3)

    def moved(self, matrix: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(self.value, matrix[:3, :3], transpose_b=True), matrix[:3, 3])

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        x, y, z = self.value.numpy().T
        axes = _above(panels)
        limits = axes.dataLim.frozen()
        axes.scatter(-y, x, s=0.3, c=z, vmin=-5, vmax=2, cmap="bone_r", linewidths=0)
        if len(x):  # a few far returns must not shrink the rest
            axes.dataLim.set(limits)
            axes.update_datalim(np.percentile(np.c_[-y, x], [1, 99], axis=0))


@dataclass(frozen=True, eq=False)
class Boxes3D(Spatial):
    """float32 [N, 7]: centre x, y, z, length, width and height in metres, and yaw in radians from x towards y.

    Boxes stay upright, so they are exact under turns about z, mirrors, shifts and even scaling. A move leaves the yaw
    between -pi and pi. A row with a negative size stands for an object that has no 3D box, and never moves.
    """

    kind: ClassVar[str] = "boxes_3d"

    axes: tuple[str, ...] = ("instances",)

    def wanted(self) -> str | None:
        return self._unless(tf.float32, 7)

    def moved(self, matrix: tf.Tensor) -> tf.Tensor:
        linear = matrix[:3, :3]
        centers, sizes, _ = tf.split(self.value, [3, 3, 1], -1)
        sides = tf.matmul(self._directions(), linear, transpose_b=True)
        centers = tf.linalg.matvec(linear, centers) + matrix[:3, 3]
        yaw = tf.atan2(sides[..., :1, 1], sides[..., :1, 0])
        moved = tf.concat([centers, sizes * tf.norm(sides, axis=-1), yaw], -1)
        return tf.where(self.known()[..., None], moved, self.value)

    def known(self) -> tf.Tensor:
        """bool [...]: which rows hold a box."""
        return tf.reduce_all(self.value[..., 3:6] >= 0, -1)

    def corners(self) -> tf.Tensor:
        """[..., 8, 3]: the top four and then the bottom four, each counter-clockwise from the front left."""
        return tf.matmul(_CORNERS * self.value[..., None, 3:6], self._directions()) + self.value[..., None, :3]

    def frames(self) -> tf.Tensor:
        """[..., 3, 4]: for each box, the matrix that takes (x, y, z, 1) to the box's centre and directions."""
        directions = self._directions()
        return tf.concat([directions, -tf.matmul(directions, self.value[..., :3, None])], -1)

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        classes = next((field for field in example.find(Classes).values() if field.axes == self.axes), None)
        cameras = [camera for camera in example.find(Camera).values() if camera.view in panels.axes]
        for row in np.flatnonzero(self.known()):
            corners = self.corners()[row].numpy()
            color = panels.color(int(classes.value[row] if classes else row))
            outline = [corners[[0, 3]].mean(0), *corners[[0, 1, 2, 3]], corners[[0, 3]].mean(0), corners.mean(0)]
            x, y, _ = np.transpose(outline)
            _above(panels).plot(-y, x, color=color, linewidth=0.8)
            for camera in cameras:
                pixels, in_front = camera.project(corners[_WIRE])
                line = np.where(in_front.numpy()[:, None], pixels, np.nan)
                panels[str(camera.view)].plot(*line.T, color=color, linewidth=0.6, scalex=False, scaley=False)

    def _directions(self) -> tf.Tensor:
        """[..., 3, 3]: rows that point along the length, the width and the height."""
        yaw = self.value[..., 6, None, None]
        return tf.cos(yaw) * _COS + tf.sin(yaw) * _SIN + _UP


@dataclass(frozen=True, eq=False)
class Camera(Planar):
    """float32 [3, 4]: takes a point (x, y, z, 1) to (x, y, 1) in the pixels of `view`, times the point's depth.

    It follows both the warps of its view and the moves of the world, so each point keeps its place in the picture.
    """

    _: KW_ONLY
    role: Role = "feature"

    def placed(self, transform: Transform, view: View) -> tf.Tensor:
        return tf.matmul(transform.matrix, self.value)

    def move(self, matrix: tf.Tensor) -> Self:
        return replace(self, value=tf.matmul(self.value, tf.linalg.inv(matrix)))

    def combined(self, sources: Sequence[Self], join: Join) -> Self:
        raise ConfigError("no one camera sees a picture that is made of several.")

    def blended(self, other: Self, share: tf.Tensor) -> Self:
        raise ConfigError("no one camera sees a picture that is made of several.")

    def project(self, points: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The pixels [..., P, 2] of points [..., P, 3], and which lie in front of the camera. The rest get (0, 0)."""
        scaled = tf.matmul(points, self.value[..., :3], transpose_b=True) + self.value[..., None, :, 3]
        in_front = scaled[..., 2:] > _NEAREST
        return tf.where(in_front, scaled[..., :2] / scaled[..., 2:], 0.0), in_front[..., 0]


def _above(panels: Panels) -> Any:
    """The panel that shows the world from above, with x up and y to the left."""
    panels[_ABOVE].set(aspect="equal", adjustable="datalim")
    return panels[_ABOVE]

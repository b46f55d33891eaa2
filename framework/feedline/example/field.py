"""The base of all field kinds, and the kinds that geometry leaves alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf

from feedline.base.tensors import dimension, pad_or_clip, select
from feedline.errors import ConfigError

if TYPE_CHECKING:
    from feedline.base.panels import Panels
    from feedline.example.example import Example
    from feedline.plugin.record import Record

Role = Literal["feature", "label"]
_OWN = "If it is no label, but an id or the like, give it `bookkeeping: true`."


@dataclass(frozen=True, eq=False)
class Field:
    """A tensor whose leading dimensions are named by `axes`. As it is, a plain tensor that only follows its axes.

    A kind of field is a subclass that overrides the hooks it cares about. Work on a field, such as a warp, waits until
    its value is needed. A *resolved* field is one on which that work has been carried out.
    """

    kind: ClassVar[str] = "tensor"
    """What the format `example` calls a registered kind. Unless the class says otherwise, its name in snake case."""
    stored: ClassVar[Mapping[str, Any]] = {}
    """What the format `example` assumes unless told: the `type`, `axis` and `shape`, and an array's `channels`."""
    example_options: ClassVar[Mapping[str, Any]] = {}
    """Options for the matrix, where the defaults do not work."""
    waits: ClassVar[bool] = False
    """Whether resolving it is pixel work, which `settle` leaves for the render."""
    layer: ClassVar[int] = 2
    """A preview draws lower layers first."""

    value: Any
    """The tensor. Its first dimensions are those that `axes` names."""
    axes: tuple[str, ...] = ()
    """Names for the leading dimensions. All fields on one axis are filtered, clipped and padded together."""
    _: KW_ONLY
    role: Role = "label"
    """Which of the batch's two dicts it goes to: `feature` or `label`."""
    pad_value: float = 0
    """What padding fills its axes with."""
    bookkeeping: bool = False
    """True for a label that says nothing of what the picture shows, such as an id. A mix leaves it the row's own."""

    def __post_init__(self) -> None:
        if not isinstance(self.value, tf.TensorSpec):
            object.__setattr__(self, "value", tf.convert_to_tensor(self.value))

    @classmethod
    def read(cls, value: tf.Tensor, axes: tuple[str, ...], record: Record, key: str, size: Any, **options: Any) -> Self:
        """For the format `example`: the field from what a record holds under `key`, in the declared shape.

        `size` is the (height, width) of the field's view, or None. `options` are those of the declaration that the
        class, or this method, takes by keyword.
        """
        return cls(value, axes, **options)

    @classmethod
    def sample(cls, masks: np.ndarray, classes: np.ndarray, **options: Any) -> np.ndarray | None:
        """For demo records and tests: a value for `read` that describes some objects, or None if it cannot.

        `masks` is uint8 [N, H, W], 1 on each object, and `classes` [N] holds their ids from 1. N may be 0.
        """
        return None

    def with_value(self, value: Any) -> Self:
        """The same field with other contents, given as `example[name]` would return them."""
        return replace(self, value=value)

    def wanted(self) -> str | None:
        """If the value's type or shape does not suit the kind: what would, as in "takes float32 [N, 4]"."""
        rank = self.value.shape.rank
        return "needs a dimension for each axis" if rank is not None and rank < len(self.axes) else None

    def _unless(self, dtype: tf.DType, *entry: int | None) -> str | None:
        """For `wanted`, of a kind that has this type and these dimensions after its axes."""
        if self.value.dtype == dtype and self.value.shape.is_compatible_with([*[None] * len(self.axes), *entry]):
            return None
        return f"takes {dtype.name} [{', '.join([*self.axes, *(str(size or 'any') for size in entry)])}]"

    def length(self, axis: str) -> Any:
        """How many entries it has on an axis: an int where that is known while tracing, else an int32 tensor."""
        return dimension(self.value, self.axes.index(axis))

    def fits(self, axis: str, length: Any) -> Any:
        """Whether the field belongs on an axis of this length."""
        return self.length(axis) == length

    def take(self, axis: str, indices: Any) -> Self:
        """The entries at `indices`. A single index removes the axis."""
        indices = tf.convert_to_tensor(indices, dtype_hint=tf.int32)
        axes = self.axes if indices.shape.rank else tuple(name for name in self.axes if name != axis)
        return replace(self, value=tf.gather(self.value, indices, axis=self.axes.index(axis)), axes=axes)

    def clip(self, axis: str, size: int) -> Self:
        """The first `size` entries at most."""
        return replace(self, value=self.value[(*[slice(None)] * self.axes.index(axis), slice(size))])

    def pad(self, sizes: Mapping[str, int]) -> Self:
        """The field with each axis in `sizes` clipped, or filled with `pad_value`, to that length."""
        return replace(self, value=pad_or_clip(self.value, [sizes.get(axis) for axis in self.axes], self.pad_value))

    def concat(self, axis: str, others: list[Self]) -> Self:
        """This field's entries, followed by those of the others. Other named axes grow to the longest."""
        parts = [self, *others]
        lengths = {name: [part.length(name) for part in parts] for name in self.axes if name != axis}
        ragged = {
            name: tf.reduce_max(each)
            for name, each in lengths.items()
            if any(map(tf.is_tensor, each)) or len(set(each)) > 1
        }
        return replace(self, value=tf.concat([part.pad(ragged).value for part in parts], self.axes.index(axis)))

    def mixed(self, others: Sequence[Self], shares: Sequence[Any]) -> Self:
        """A label of the whole row when rows are mixed. `shares` holds this row's share, and then the others'.

        Plain floats are blended. Other kinds are refused unless they override it.
        """
        if type(self) is not Field:
            raise ConfigError("its kind does not say how the labels of several rows are `mixed`.")
        if not self.value.dtype.is_floating:
            raise ConfigError(
                "whole numbers cannot be blended. Give a class id `kind: classes`, and a quantity or a vector of "
                f"flags `dtype: float32`. {_OWN}"
            )
        return self._weighted(others, shares)

    def _weighted(self, others: Sequence[Self], shares: Sequence[Any]) -> Self:
        if not all(each.value.shape.is_fully_defined() and each.value.shape == self.value.shape for each in others):
            raise ConfigError(f"rows may differ in its length, so it cannot be blended. {_OWN}")
        parts = zip((self, *others), shares, strict=True)
        return self.with_value(tf.add_n([each.value * tf.cast(share, each.value.dtype) for each, share in parts]))

    def resolve(self, example: Example) -> Self:
        """The field with all waiting work carried out."""
        return self

    def survivors(self) -> tf.Tensor | None:
        """bool [N]: the entries of its first axis that are still there after a warp, or None to keep all.

        It is asked of the resolved field, and the other entries are dropped from every field on that axis. So `placed`
        must mark those that have left the picture, as boxes do by an area of 0.
        """
        return None

    def repair(self, name: str, example: Example) -> Example:
        """For `data.repair_boxes`: the example, fresh from its format, with the faults of this field mended."""
        return example

    def mirror(self) -> Self:
        """The field with its left and right swapped, after a warp that mirrors. `placed` moves the coordinates."""
        return self

    def move(self, matrix: tf.Tensor) -> Self:
        """Follow a 4×4 transform of the 3D world."""
        return self

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        """For `Example.when`: this field where the bool scalar `condition` is true, else the other."""
        return replace(self, value=select(condition, self.value, otherwise.value))

    def outputs(self, name: str) -> dict[str, tf.Tensor]:
        """The tensors, by name, that the resolved and padded field adds to a batch. Each name starts with `name`."""
        return {name: self.value}

    def from_outputs(self, name: str, row: Mapping[str, tf.Tensor]) -> Self:
        """The reverse of `outputs`: a field like this one that holds a row's labels or predictions."""
        same_sort = row[name].dtype.is_floating == self.value.dtype.is_floating
        return self.with_value(tf.cast(row[name], self.value.dtype) if same_sort else row[name])

    def stand_in(self, size: tuple[Any, Any]) -> Self:
        """A harmless value for one instance on a picture of (height, width) `size`.

        New images have no labels, but pass through steps that expect some. It is asked of a field from `describe`.
        """
        sides, lead = iter(size), len(self.axes)
        shape = [n if n is not None else next(sides, 1) if at >= lead else 1 for at, n in enumerate(self.value.shape)]
        return self.with_value((tf.zeros if self.value.dtype == tf.string else tf.ones)(shape, self.value.dtype))

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        """Show the resolved field, which is called `name`, in a preview. It runs eagerly, so `.numpy()` works."""

    def describe(self) -> Self:
        """The field without tensors: its value becomes a TensorSpec."""
        return replace(self, value=tf.TensorSpec(self.value.shape, self.value.dtype))


@dataclass(frozen=True, eq=False)
class Text(Field):
    """Strings, such as ids and file names. They reach the batch only with `keep_strings`."""

    kind: ClassVar[str] = "text"

    _: KW_ONLY
    role: Role = "feature"


@dataclass(frozen=True, eq=False)
class Classes(Field):
    """Integer class ids [*axes]: one for the whole row, or with the axis `instances` one for each instance.

    Where rows were mixed, the value is `soft`: float32 [..., count], each class's share.
    Where a row has `several` classes, the value has that shape too, with 1 for each. Column 0 is the id `first`.
    """

    kind: ClassVar[str] = "classes"

    _: KW_ONLY
    names: Mapping[int, str] = field(default_factory=dict)
    """The name of each id, as far as it is known."""
    first: int = 1
    """The lowest id."""
    count: int | None = None
    """How many classes there are, if the format knows."""
    several: bool = False
    """Whether a row may have any number of classes, which then do not compete."""

    @property
    def soft(self) -> bool:
        """Whether the value holds a share for each class, and not ids."""
        return bool(self.value.dtype.is_floating)

    def softened(self, count: int) -> Self:
        """The field with its ids as one-hot shares, float32 [..., count]."""
        return self if self.soft else replace(self, value=tf.one_hot(self.value - self.first, count), count=count)

    def mixed(self, others: Sequence[Self], shares: Sequence[Any]) -> Self:
        if self.axes and not self.soft:
            raise ConfigError(f"it lists ids on the axis {self.axes[0]!r}, which cannot be blended. {_OWN}")
        if (count := self.value.shape[-1] if self.soft else self.count) is None:
            raise ConfigError(
                "ids are blended as shares, but the number of classes is not known. State it in the format, or let "
                "the step set the field to `softened(count)` first."
            )
        return self.softened(count)._weighted([each.softened(count) for each in others], shares)

    def stand_in(self, size: tuple[Any, Any]) -> Self:
        if self.several:
            return super().stand_in(size)
        id = min((id for id in self.names if id >= self.first), default=self.first)
        return self.with_value(super().stand_in(size).value * id)

    def merge(self, condition: tf.Tensor, otherwise: Self, example: Example) -> Self:
        return super().merge(condition, otherwise.softened(self.value.shape[-1]) if self.soft else otherwise, example)

    def draw(self, name: str, example: Example, panels: Panels) -> None:
        if self.value.shape.rank == 0:
            number = f"{name} {int(self.value)}"
            panels.note(panels.legible(self.names.get(int(self.value), number), number))
        elif self.soft and not self.axes:
            shares = enumerate(self.value.numpy(), self.first)
            named = [(share, panels.legible(self.names.get(id, id), id)) for id, share in shares if share]
            panels.note(", ".join(str(n) if self.several and share >= 1 else f"{share:.0%} {n}" for share, n in named))


@dataclass(frozen=True, eq=False)
class Length(Field):
    """An int32 scalar: how many real entries an axis holds, whatever is later dropped, clipped or padded."""

    value: Any = 0
    _: KW_ONLY
    of: str
    """The axis to count, such as `instances`."""
    bookkeeping: bool = True

    def resolve(self, example: Example) -> Self:
        return replace(self, value=example.length(self.of) if self.of in example.axes else 1)

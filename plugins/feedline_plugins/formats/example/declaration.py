"""What a config says about one field."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.formats.skeleton import Pairs, Skeleton, SkeletonOptions


class _Kind(NamedTuple):
    type: str
    options: tuple[str, ...] = ()  # those that other kinds do not take
    axis: str | None = None
    shape: tuple[int, ...] = ()


_KINDS = {
    "tensor": _Kind("float"),
    "text": _Kind("bytes"),
    "classes": _Kind("int64", ("label_map", "names", "first_class", "num_classes")),
    "image": _Kind("bytes", ("view", "channels")),
    "masks": _Kind("bytes", ("view",), "instances"),
    "boxes": _Kind("float", ("view", "units", "order"), "instances", (4,)),
    "keypoints": _Kind("float", ("view", "units", "skeleton", "pairs")),
    "points_3d": _Kind("float", (), "points", (3,)),
    "boxes_3d": _Kind("float", (), "instances", (7,)),
    "waveform": _Kind("float", ("sample_rate",), "time"),
    "frames": _Kind("float", ("hop",), "time"),
}


@dataclass(frozen=True)
class Declaration:
    """One field of the format `example`."""

    key: str | list[str] | None = None
    """Its key in the record. Unset: the field's name. Several keys become the columns of one more, last dimension."""
    kind: Literal[
        "tensor",
        "text",
        "classes",
        "image",
        "masks",
        "boxes",
        "keypoints",
        "points_3d",
        "boxes_3d",
        "waveform",
        "frames",
    ] = "tensor"
    """What the values mean, and so how augmentations treat them."""
    type: Literal["float", "int64", "number", "bytes", "raw", "serialized"] | None = None
    """The stored list's type. `number` is floats in some records and integers in others, as JSON gives them. `raw` is
    `array.tobytes()`, `serialized` is `tf.io.serialize_tensor`. Unset: by kind."""
    dtype: Literal["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"] | None = None
    """The type of the numbers inside `raw` and `serialized` bytes. Other numbers are cast to it."""
    shape: tuple[PositiveInt, ...] | None = None
    """The fixed shape; with an `axis`, that of each entry. Unset: one value, or what the kind has."""
    axis: str | tuple[str, str] | None = None
    """The name of a first dimension of any length. Two names in a `sequence` give each step a list of any length."""
    sequence: bool = False
    """Read it from a SequenceExample's feature lists. `axis` then counts the steps."""
    default: int | float | str | None = None
    """The value of every entry where the key is missing or empty. Unset: a field of fixed shape is required."""
    role: Literal["feature", "label"] | None = None
    """Which of the batch's dicts it goes to. Unset: `feature` for images, points, waveforms and text."""
    pad_value: float = 0
    """What padding fills in."""
    label_map: str | None = None
    """`classes`: a `.pbtxt` file with the names of the ids."""
    first_class: NonNegativeInt | None = None
    """`classes`: the lowest id. Unset: as the label map says, or else 0."""
    num_classes: PositiveInt | None = None
    """`classes`: how many there are. Unset: as the label map says, or else as the data does."""
    view: str = "image"
    """`image` and what lies on one: fields of one view share a canvas and move together."""
    channels: Literal[1, 3] = 3
    """`image`: what a file is decoded to."""
    units: Literal["normalized", "pixels"] = "normalized"
    """`boxes` and `keypoints`: whether coordinates are stored as shares of the image's sides."""
    order: Literal["xyxy", "yxyx", "xywh"] = "xyxy"
    """`boxes`: the order of the four stored numbers."""
    skeleton: str | None = None
    """`keypoints`: `coco`, `mpii`, `mars` or `face68`, for the names, limbs and pairs of the parts."""
    pairs: Pairs | None = None
    """`keypoints`: the parts that a mirror swaps. `[]` says that there are none. Unset: the skeleton's."""
    sample_rate: PositiveInt = 16000
    """`waveform`: samples in a second."""
    hop: PositiveFloat | None = None
    """`frames`: the waveform's samples from one frame to the next."""
    names: tuple[str, ...] = ()
    """`classes`: the names of the ids in order, in place of a `label_map`."""

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            owners = [name for name, kind in _KINDS.items() if option.name in kind.options]
            if owners and self.kind not in owners and getattr(self, option.name) != option.default:
                raise feedline.ConfigError(f"needs the `kind` {' or '.join(owners)}, not {self.kind}.", option.name)
        for key, fault, problem in self._rules():
            if fault:
                raise feedline.ConfigError(problem, key)
        if self.kind == "keypoints" and self.body.count != self.fixed[0]:
            raise feedline.ConfigError(f"has {self.fixed[0]} parts, but the skeleton has {self.body.count}.", "shape")

    def filled_from(self, found: Mapping[str, Any]) -> Declaration:
        """With the key that was `found` in the data, and with its other options where these are unset."""
        unset = {each.name for each in dataclasses.fields(self) if getattr(self, each.name) == each.default}
        if self.label_map or self.names or self.first_class:  # the data's own classes count from 0
            unset -= {"names", "num_classes"}
        return dataclasses.replace(self, **{name: found[name] for name in found.keys() & {"key", *unset}})

    @property
    def body(self) -> Skeleton:
        options = SkeletonOptions(skeleton=self.skeleton, pairs=self.pairs)
        return options.skeleton_of(options.stated_count or self.fixed[0])

    @property
    def stored(self) -> str:
        return self.type or _KINDS[self.kind].type

    @property
    def packed(self) -> bool:
        """Whether the numbers are stored inside bytes."""
        return self.stored in ("raw", "serialized")

    @property
    def axes(self) -> tuple[str, ...]:
        """The dimensions of any length. A kind's usual axis counts where no shape is stated."""
        axis = self.axis or (_KINDS[self.kind].axis if self.shape is None else None)
        return (axis,) if isinstance(axis, str) else axis or ()

    @property
    def entry(self) -> tuple[int, ...]:
        """The shape that one key holds for each entry of the axes."""
        usual = () if isinstance(self.key, list) else _KINDS[self.kind].shape
        return usual if self.shape is None else self.shape

    @property
    def fixed(self) -> tuple[int, ...]:
        """The field's dimensions after its axes."""
        return (*self.entry, len(self.key)) if isinstance(self.key, list) else self.entry

    def keys(self, name: str) -> list[str]:
        return self.key if isinstance(self.key, list) else [self.key or name]

    def _rules(self) -> list[tuple[str, object, str]]:
        """(option, whether it is at fault, why)."""
        kind, axes, fixed, text = self.kind, self.axes, self.fixed, self.stored == "bytes"
        rank = len(axes) + len(fixed)
        pixels = kind in ("image", "masks") and not text
        wanted = {
            "image": (not axes and len(fixed) == (0 if text else 3), "one file, or pixels [height, width, channels]"),
            "masks": (len(axes) < 2 and len(fixed) == (0 if text else 2), "PNG files, or pixels [height, width]"),
            "boxes": (fixed == (4,), "four keys, or one key with the shape [4]"),
            "keypoints": (
                len(fixed) == 2 and fixed[1] in (2, 3),
                "the shape [parts] and keys for x, y and perhaps visibility, or one key with the shape [parts, 2 or 3]",
            ),
            "points_3d": (len(axes) == 1 and fixed == (3,), "three keys, or one key with three values for each point"),
            "boxes_3d": (len(axes) == 1 and fixed == (7,), "seven keys, or one key with seven values for each box"),
            "waveform": (rank == 1, "one channel: no shape, or [samples]"),
            "frames": (rank >= 1, "an `axis`, or a shape that starts with the number of frames"),
        }
        fits, shapes = wanted.get(kind, (True, ""))
        text_fits = kind in ("tensor", "image", "masks") or text == (kind == "text")
        return [
            ("key", self.key == [], "needs at least one key."),
            ("type", not text_fits, f"cannot be {self.stored} for {kind}. Numbers in bytes are `raw` or `serialized`."),
            ("dtype", self.packed and not self.dtype, f"must be set, to read `{self.stored}` bytes."),
            ("dtype", text and self.dtype, "needs numbers. Set `type` to `raw` or `serialized`."),
            ("dtype", pixels and self.dtype not in (None, "uint8"), "must be uint8 for pixels."),
            ("axis", self.sequence and not axes, "must name the steps of a `sequence`."),
            ("axis", len(axes) > 1 and (self.packed or not self.sequence), "takes two names only in a plain sequence."),
            ("axis", {"height", "width"} & set(axes), "cannot be `height` or `width`, which belong to the canvas."),
            ("shape", not fits, f"does not suit the kind {kind}, which takes {shapes}."),
            ("names", self.names and self.label_map, "cannot be given beside a `label_map`."),
            ("type", self.stored == "number" and self.sequence, "cannot be `number` in a sequence."),
            ("hop", kind == "frames" and not self.hop, "must be set for `frames`."),
            (
                "default",
                self.default is not None and text != isinstance(self.default, str),
                f"must be {'text' if text else 'a number'}.",
            ),
            ("default", self.stored == "int64" and isinstance(self.default, float), "must be a whole number."),
        ]

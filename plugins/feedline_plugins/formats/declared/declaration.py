"""What a config says about one field."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import feedline
from feedline_plugins.formats.class_ids import ClassIds
from feedline_plugins.formats.declared.kinds import FORWARDED, OWN, checked_options, class_of, keywords, kind_of
from feedline_plugins.formats.skeleton import Pairs, Skeleton, SkeletonOptions

_OF_SOME_KINDS = {option for kind in OWN.values() for option in kind.options}
_RASTER_TYPES = ("uint8", "uint16", "int32", "float32")
_BOOKKEEPING = re.compile(
    r"((image|img|source|file|record|sample|original|orig)[_/])?(id|index|idx|height|width|size|shape)"
)


@dataclass(frozen=True)
class Declaration:
    """One field of the format `example`."""

    key: str | list[str] | None = None
    """Its key in the record. Unset: the field's name. Several keys become the columns of one more, last dimension."""
    kind: str = "tensor"
    """What the values mean, and so how augmentations treat them. `feedline plugins` lists the kinds."""
    type: Literal["float", "int64", "number", "bytes", "raw", "serialized", "video"] | None = None
    """The stored list's type. `number` is floats in some records and integers in others, as JSON gives them. `raw` is
    `array.tobytes()`, `serialized` is `tf.io.serialize_tensor`, and `video` is one file for an `image` with
    an `axis`. Unset: by kind."""
    dtype: Literal["uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"] | None = None
    """The type of the numbers inside `raw` and `serialized` bytes. Other numbers are cast to it, as are
    those in the files of a raster."""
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
    pad_value: float | None = None
    """What padding, and the canvas around a raster, is filled with. Unset: 0, but 255 for a `class_map`."""
    label_map: str | None = None
    """`classes`: a `.pbtxt` file with the names of the ids."""
    first_class: NonNegativeInt | None = None
    """`classes`: the lowest id. Unset: as the label map says, or else 0."""
    num_classes: PositiveInt | None = None
    """`classes`: how many there are. Unset: as the label map says, or else as the data does."""
    view: str = "image"
    """`image` and what lies on one: fields of one view share a canvas and move together."""
    channels: PositiveInt | None = None
    """`image`: whether a file is decoded to 3 or to 1. Other rasters: how many are stored. Unset: by kind."""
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

    twin: str | None = None
    """What lies on a stereo pair: the same field of the other camera. The two change places under a flip."""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Further options of the kind, such as `colors` for a `class_map`."""
    bookkeeping: bool | None = None
    """True for a label that says nothing of what the picture shows, which a mix leaves the row's own. Unset: true for
    names such as `id`, `image_id`, `index`, `height` and `width`."""
    as_declared: bool = False
    """Accept its `kind` even though its first values look like those of another."""
    several: bool = False
    """`classes`: a record lists any number of ids, which become float32 [classes] with a 1 for each."""
    other_keys: tuple[str, ...] = ()
    """`image`: where to look in a record that lacks `key`, as in a WebDataset of both `jpg` and `png` files."""

    def __post_init__(self) -> None:
        own = kind_of(self.kind)
        # Resume states omit options that are at their default. Released configs had these two values as defaults, so
        # they must still count as unset.
        if self.kind in OWN:
            for name, usual in ("pad_value", 0), ("channels", 3):
                object.__setattr__(self, name, None if getattr(self, name) == usual else getattr(self, name))
        for option in dataclasses.fields(self):
            if option.name in _OF_SOME_KINDS - set(own.options) and getattr(self, option.name) != option.default:
                owners = [name for name in feedline.field_kinds() if option.name in kind_of(name).options]
                raise feedline.ConfigError(f"needs the `kind` {' or '.join(owners)}, not {self.kind}.", option.name)
        checked_options(self.kind, self.options)
        for key, fault, problem in self._rules():
            if fault:
                raise feedline.ConfigError(problem, key)
        if self.kind == "keypoints" and self.body.count != self.fixed[0]:
            raise feedline.ConfigError(f"has {self.fixed[0]} parts, but the skeleton has {self.body.count}.", "shape")

    def filled_from(self, found: Mapping[str, Any]) -> Declaration:
        """With the key that was `found` in the data, and with its other options where these are unset."""
        unset = {each.name for each in dataclasses.fields(self) if getattr(self, each.name) == each.default}
        if self.label_map or self.names or self.first_class or "ids" in found:  # `names` count from 0
            unset -= {"names", "num_classes"}
        return dataclasses.replace(self, **{name: found[name] for name in found.keys() & {"key", *unset}})

    def is_bookkeeping(self, name: str, any_name: bool) -> bool:
        named = self.kind == "tensor" and self.stored == "int64" and bool(any_name or _BOOKKEEPING.fullmatch(name))
        return named if self.bookkeeping is None else self.bookkeeping

    @property
    def body(self) -> Skeleton:
        options = SkeletonOptions(skeleton=self.skeleton, pairs=self.pairs)
        return options.skeleton_of(options.stated_count or self.fixed[0])

    @property
    def stored(self) -> str:
        return self.type or kind_of(self.kind).type

    @property
    def packed(self) -> bool:
        """Whether the numbers are stored inside bytes."""
        return self.stored in ("raw", "serialized")

    @property
    def axes(self) -> tuple[str, ...]:
        """The dimensions of any length. A kind's usual axis counts where no shape is stated."""
        axis = self.axis or (kind_of(self.kind).axis if self.shape is None else None)
        return (axis,) if isinstance(axis, str) else axis or ()

    @property
    def entry(self) -> tuple[int, ...]:
        """The shape that one key holds for each entry of the axes."""
        usual = () if isinstance(self.key, list) else kind_of(self.kind).shape
        return usual if self.shape is None else self.shape

    @property
    def fixed(self) -> tuple[int, ...]:
        """The field's dimensions after its axes."""
        return (*self.entry, len(self.key)) if isinstance(self.key, list) else self.entry

    @property
    def on_canvas(self) -> bool:
        return issubclass(class_of(self.kind), feedline.Planar)

    @property
    def is_raster(self) -> bool:
        return issubclass(class_of(self.kind), feedline.Raster)

    @property
    def sized_by_view(self) -> bool:
        """Whether it is an array of pixels without a stated shape, which takes the size of its view."""
        return self.kind not in OWN and self.is_raster and self.stored != "bytes" and not self.fixed

    def kind_options(self, ids: ClassIds) -> dict[str, Any]:
        """What the kind's `read` and `sample` get by keyword."""
        stated = {name: getattr(self, name) for name in (*FORWARDED, "pad_value")}
        stated |= {"names": ids.names or None, "count": ids.count and ids.first + ids.count}
        if self.is_raster:
            stated["dtype"] = self.dtype if self.dtype in _RASTER_TYPES else None
            stated["channels"] = self.fixed[2] if len(self.fixed) == 3 else self.channels
            if self.sized_by_view and not self.channels:
                stated["channels"] = class_of(self.kind).stored.get("channels")
        taken = keywords(class_of(self.kind))
        stated = {name: value for name, value in stated.items() if name in taken and value is not None}
        return stated | checked_options(self.kind, self.options)

    def keys(self, name: str) -> list[str]:
        return self.key if isinstance(self.key, list) else [self.key or name]

    def _rules(self) -> list[tuple[str, object, str]]:
        """(option, whether it is at fault, why)."""
        kind, axes, fixed, text = self.kind, self.axes, self.fixed, self.stored in ("bytes", "video")
        rank = len(axes) + len(fixed)
        files = self.is_raster and kind not in OWN
        pixels = kind in ("image", "masks") and not text
        wanted = {
            "image": (len(axes) < 2 and len(fixed) == (0 if text else 3), "files, or pixels [height, width, channels]"),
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
        rasters = len(fixed) in ((0,) if text else (2, 3) if axes else (0, 2, 3)), "files, or [height, width, channels]"
        fits, shapes = wanted.get(kind, rasters if self.is_raster else (True, ""))
        text_fits = kind in ("tensor", "image", "masks") or kind not in OWN or text == (kind == "text")
        return [
            ("key", self.key == [], "needs at least one key."),
            ("type", not text_fits, f"cannot be {self.stored} for {kind}. Numbers in bytes are `raw` or `serialized`."),
            ("dtype", self.packed and not self.dtype, f"must be set, to read `{self.stored}` bytes."),
            ("channels", kind == "image" and self.channels not in (None, 1), "must be 1 or 3. A `raster` takes more."),
            ("dtype", text and files and self.dtype not in (None, *_RASTER_TYPES), f"must be one of {_RASTER_TYPES}."),
            ("dtype", text and self.dtype and not files, "needs numbers. Set `type` to `raw` or `serialized`."),
            (
                "dtype",
                pixels and self.dtype not in (None, "uint8"),
                "must be uint8. For other values, use the kind `raster` or `class_map`.",
            ),
            ("axis", self.sequence and not axes, "must name the steps of a `sequence`."),
            ("axis", len(axes) > 1 and (self.packed or not self.sequence), "takes two names only in a plain sequence."),
            ("axis", {"height", "width"} & set(axes), "cannot be `height` or `width`, which belong to the canvas."),
            ("shape", not fits, f"does not suit the kind {kind}, which takes {shapes}."),
            ("names", self.names and self.label_map, "cannot be given beside a `label_map`."),
            ("type", self.stored == "number" and self.sequence, "cannot be `number` in a sequence."),
            ("type", self.stored == "video" and (kind, len(axes)) != ("image", 1), "needs an `image` with an `axis`."),
            ("several", self.several and (axes or fixed), "takes neither an `axis` nor a `shape`."),
            ("other_keys", self.other_keys and (axes or not text), "needs one image file for each record."),
            ("hop", kind == "frames" and not self.hop, "must be set for `frames`."),
            (
                "default",
                self.default is not None and text != isinstance(self.default, str),
                f"must be {'text' if text else 'a number'}.",
            ),
            ("default", self.stored == "int64" and isinstance(self.default, float), "must be a whole number."),
        ]

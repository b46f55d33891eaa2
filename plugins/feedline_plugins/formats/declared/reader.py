"""Reading the declared fields of a record."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.demo.shapes import Scene
from feedline_plugins.formats.boxes import extent_of, pixel_boxes, trimmed
from feedline_plugins.formats.class_ids import ClassIds
from feedline_plugins.formats.declared.binding import bound, optional_labels
from feedline_plugins.formats.declared.declaration import Declaration
from feedline_plugins.formats.declared.kinds import class_of
from feedline_plugins.formats.declared.losses import counted, refuse_wrong_kinds
from feedline_plugins.formats.declared.samples import sample
from feedline_plugins.formats.declared.values import list_type, read_values
from feedline_plugins.formats.declared.video import VideoClip
from feedline_plugins.formats.skeleton import pixel_points

_RECORDS_SEARCHED = 100  # for a key whose lists may be empty


@dataclass(frozen=True)
class _Declared(feedline.Format):
    fields: dict[str, Declaration] = dataclasses.field(default_factory=dict)
    """The fields by name. Keys that none of them names are not read."""
    id_key: str | None = None
    """A text key that identifies a record in error messages and for `data.split`."""
    classes: Mapping[str, ClassIds] | None = feedline.derived()
    given_views: tuple[str, ...] = feedline.derived(())  # those of a format that these fields are added to
    optional: Mapping[str, Declaration] | None = feedline.derived()  # labels of the data that `fields` leave out
    extra: tuple[str, ...] = feedline.derived(())  # those of them that are read

    def __post_init__(self) -> None:
        views = [*self.given_views, *(field.view for field in self.fields.values() if _defines_canvas(field))]
        types: dict[tuple[str, bool], tf.DType] = {}
        for name, field in self.fields.items():
            if name in ("record", "transform") or name.startswith("count_"):
                raise feedline.ConfigError("is a name that batches use. Rename it, and set `key`.", f"fields.{name}")
            if field.on_canvas and field.view not in views:
                raise feedline.ConfigError(f"needs an image with the view {field.view!r} to lie on.", f"fields.{name}")
            for key in field.keys(name):
                if types.setdefault((key, field.sequence), list_type(field)) != list_type(field):
                    raise feedline.ConfigError(f"differs from another field's type for {key!r}.", f"fields.{name}.type")

    def prepare(self, data: feedline.Survey) -> Self:
        if not self.fields:
            raise feedline.ConfigError("must declare a field. `feedline inspect FILES` prints a draft.", "fields")
        fields, id_key = bound(self.fields, data), self.id_key
        if fields != self.fields and id_key == "image/filename" and data.schema.lacks(id_key):
            id_key = data.schema.fields.get("source_id", {}).get("key", id_key)
        found = replace(self, fields=fields, id_key=id_key, optional=optional_labels(fields, data.schema)).checked(data)
        refuse_wrong_kinds(found, fields, data)
        return found

    def with_labels(self, names: Collection[str]) -> Self:
        new = [name for name in self.optional or () if name in names and name not in self._read]
        return replace(self, extra=(*self.extra, *new)) if new else self

    @property
    def _read(self) -> dict[str, Declaration]:
        return self.fields | {name: (self.optional or {})[name] for name in self.extra}

    def checked(self, data: feedline.Survey) -> Self:
        """With the names of its classes, once the data has shown that it has the keys."""
        self._check_keys(data)
        return replace(self, classes={name: self._named_ids(name, data) for name in self.fields})

    def __call__(self, record: feedline.Record) -> feedline.Example:
        example = feedline.Example(self.read(record, {}, {}))
        for image in example.find(feedline.Image).values():
            example = counted(example, image.value) if image.encoded and not isinstance(image, VideoClip) else example
        return trimmed(example, record)

    def read(
        self, record: feedline.Record, sizes: Mapping[str, Any], lengths: Mapping[str, Any]
    ) -> dict[str, feedline.Field]:
        """The fields. `sizes` has the (height, width) of each given view, and `lengths` those of the given axes."""
        fields = self._read
        values, sizes = read_values(record, fields, lengths), dict(sizes)
        made: dict[str, feedline.Field] = {}
        for name in sorted(fields, key=lambda name: _turn(fields[name])):
            declared = fields[name]
            field = self._field(name, values[name], record, sizes)
            stated = {option: getattr(declared, option) for option in ("role", "pad_value", "twin")}
            stated["bookkeeping"] = declared.is_bookkeeping(name, any_name=record.settings.data.earlier_rules)
            made[name] = replace(field, **{option: value for option, value in stated.items() if value is not None})
        for name, field in list(made.items()):
            for axis in fields[name].axes:
                if axis not in lengths:
                    made.setdefault(f"num_{axis}", feedline.Length(of=axis, role=field.role))
        return made

    def source_id(self, record: feedline.Record) -> tf.Tensor:
        if self.id_key is None:
            return super().source_id(record)
        return record.parse({self.id_key: tf.io.FixedLenFeature([], tf.string, "")})[self.id_key]

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        for number in range(count):
            context, lists = self.sample(random)
            yield feedline.serialize(context | ({self.id_key: str(number)} if self.id_key else {}), lists or None)

    def sample(self, random: np.random.Generator, scene: Scene | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """The context and feature lists of a demo record, about the given scene or a new one."""
        return sample(self.fields, {name: self._class_ids(name) for name in self.fields}, random, scene)

    def _class_ids(self, name: str) -> ClassIds:
        field = self.fields[name]
        if self.classes:
            return self.classes[name]
        names = dict(enumerate(field.names, field.first_class or 0))
        return ClassIds.of(field.label_map, field.first_class, field.num_classes, names)

    def _named_ids(self, name: str, data: feedline.Survey) -> ClassIds:
        """Classes that the config leaves without names get those that the data states for their key."""
        field, ids = self.fields[name], self._class_ids(name)
        if field.kind != "classes" or ids.names or not (names := data.schema.class_names(field.keys(name)[0])):
            return ids
        if min(names) and not field.axes:  # the ids of class folders and of sounds start at 1
            return ClassIds.of(None, field.first_class, field.num_classes, names)
        return ids if ids.first > min(names) else replace(ids, names=names)

    def _field(self, name: str, value: tf.Tensor, record: feedline.Record, sizes: dict[str, Any]) -> feedline.Field:
        """`sizes` collects the (height, width) of each view."""
        field = self._read[name]
        keys, axes, text = field.keys(name), field.axes, value.dtype == tf.string
        match field.kind:
            case "classes":
                return self._class_ids(name).field(value, keys[0], axes, field.several)
            case "image" if field.stored == "video":
                clip = VideoClip.read(value, axes, record, keys[0], None, view=field.view, channels=field.channels or 3)
                _check_size(clip.size, sizes.setdefault(field.view, clip.size), keys[0])
                return clip
            case "image":
                if axes:
                    feedline.check(tf.shape(value)[0] > 0, keys[0], "it has no frame.")
                if text:
                    image = record.image(
                        value[0] if axes else value, keys[0], view=field.view, channels=field.channels or 3
                    )
                    if axes and record.settings.pixels.bits:
                        value = tf.map_fn(lambda frame: record.image(frame, keys[0]).value, value)
                    image = replace(image, value=value, axes=axes) if axes else image
                else:
                    image = feedline.Image(tf.cast(value, tf.uint8), axes, view=field.view, channels=field.fixed[-1])
                _check_size(image.upright_size, sizes.setdefault(field.view, image.upright_size), keys[0])
                return image
            case "masks":
                if text:
                    return feedline.Masks(value, axes, view=field.view, size=sizes[field.view], binary=bool(axes))
                _check_size(field.fixed, sizes[field.view], keys[0])
                return feedline.Masks(tf.cast(value, tf.uint8), axes, view=field.view)
            case "boxes":
                boxes = _boxes(value, keys, field, sizes[field.view], record.settings.data.repair_boxes)
                return feedline.Boxes(boxes, axes, view=field.view)
            case "keypoints":
                points = _keypoints(value, keys, field, sizes[field.view])
                return field.body.keypoints(points, axes=(*axes, f"{name}_parts"), view=field.view)
            case "points_3d":
                return feedline.Points3D(_finite(value, keys[0]), axes)
            case "boxes_3d":
                return feedline.Boxes3D(_finite(value, keys[0]), axes)
            case "waveform":
                scale = 1 / (value.dtype.max + 1) if value.dtype in (tf.int8, tf.int16, tf.int32) else 1
                samples = _finite(value, keys[0]) * scale
                return feedline.Waveform(samples, axes or ("time",), sample_rate=field.sample_rate)
            case "frames":
                return feedline.Frames(value, axes or ("time",), hop=field.hop or 1)
            case "tensor" | "text":
                return (feedline.Text if text else feedline.Field)(value, axes)
        cls, size, options = class_of(field.kind), sizes.get(field.view), field.kind_options(self._class_ids(name))
        if field.sized_by_view:
            value = _on_canvas(value, keys[0], size, options.get("channels"))
        made = cls.read(value, axes, record, keys[0], size, **options)
        if isinstance(made, feedline.Raster):
            _check_size(made.size, sizes.setdefault(field.view, made.size), keys[0])
        return made

    def _check_keys(self, data: feedline.Survey) -> None:
        """A list of any length parses as empty under a wrong key, so no record would ever report it."""
        lists = {name: field for name, field in self.fields.items() if field.axes and field.default is None}
        context, steps = (data.schema.keys(_RECORDS_SEARCHED * bool(lists), sequence=each) for each in (False, True))
        for name, field in lists.items():
            present = steps if field.sequence else context
            for key in field.keys(name):
                if key in context | steps and key not in present:
                    problem = f"must be {str(not field.sequence).lower()} for {key!r} in {data.files[0]}."
                    raise feedline.ConfigError(problem, f"fields.{name}.sequence")
                if key not in present and context | steps:
                    problem = f"{feedline.unknown('key', key, present)} These are in the first records of "
                    problem += f"{data.files[0]}. If later ones have it, give the field a `default`."
                    raise feedline.ConfigError(problem, f"fields.{name}.key")


def _defines_canvas(field: Declaration) -> bool:
    return field.is_raster and field.kind != "masks" and not field.sized_by_view


def _turn(field: Declaration) -> int:
    """Images come first, and then other rasters, for their sizes. Frames follow their waveform."""
    return {"image": 0, "frames": 3}.get(field.kind, 1 if _defines_canvas(field) else 2)


def _on_canvas(values: tf.Tensor, key: str, size: Any, channels: int | None) -> tf.Tensor:
    shape = [*size, *([channels] if channels else [])]
    problem = "it has {} values, but its image's size takes {}. Check `channels` and `dtype`, or state its `shape`."
    wanted = tf.reduce_prod(shape)
    with tf.control_dependencies(feedline.check(tf.size(values) == wanted, key, problem, tf.size(values), wanted)):
        return tf.reshape(values, shape)


def _check_size(size: Any, wanted: Any, key: str) -> None:
    if size is not wanted:
        problem = "its size {} differs from the size {} of its view's first image. Give it another `view`."
        feedline.check(
            tf.reduce_all(tf.stack(size) == tf.stack(wanted)), key, problem, tf.stack(size), tf.stack(wanted)
        )


def _boxes(value: tf.Tensor, keys: list[str], field: Declaration, size: Any, repair: bool) -> tf.Tensor:
    boxes, keys = tf.reshape(tf.cast(value, tf.float32), [-1, 4]), (keys * 4)[:4]
    if field.order == "yxyx":
        boxes, keys = tf.gather(boxes, [1, 0, 3, 2], axis=1), [keys[column] for column in (1, 0, 3, 2)]
    elif field.order == "xywh":
        boxes = tf.concat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)
    if field.units == "pixels":
        boxes /= extent_of(size)
    return _shaped_like(pixel_boxes(boxes, keys, size, repair), value)


def _keypoints(value: tf.Tensor, keys: list[str], field: Declaration, size: Any) -> tf.Tensor:
    flat = tf.reshape(tf.cast(value, tf.float32), [-1, field.fixed[-1]])
    shares = flat[:, :2] / (tf.cast(tf.stack(size[::-1]), tf.float32) if field.units == "pixels" else 1)
    visibility = flat[:, 2] if field.fixed[-1] == 3 else tf.fill([tf.shape(flat)[0]], 2.0)
    return _shaped_like(pixel_points(shares, visibility, (keys * 3)[:3], size), value)


def _shaped_like(rows: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    shaped = tf.reshape(rows, tf.concat([tf.shape(value)[:-1], rows.shape[1:]], 0))
    return tf.ensure_shape(shaped, [*value.shape[:-1], rows.shape[1]])


def _finite(value: tf.Tensor, key: str) -> tf.Tensor:
    value = tf.cast(value, tf.float32)
    feedline.check(tf.math.is_finite(value), key, "it holds NaN or infinity. Write the record again.")
    return value

"""The format plugins."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt

import feedline
from feedline_plugins.demo.bars import bars
from feedline_plugins.demo.figures import FIGURE_NAMES, Figures, figures
from feedline_plugins.demo.shapes import CLASS_NAMES, encode, shapes
from feedline_plugins.formats.boxes import pixel_boxes, trimmed
from feedline_plugins.formats.declared.binding import declare, detection_fields
from feedline_plugins.formats.declared.declaration import Declaration
from feedline_plugins.formats.declared.losses import refuse_wrong_kinds
from feedline_plugins.formats.declared.reader import _Declared
from feedline_plugins.formats.label_map import LabelMap
from feedline_plugins.formats.lists import columns
from feedline_plugins.formats.od_api.classes import CLASS_ID, CLASS_TEXT, ClassOptions
from feedline_plugins.formats.od_api.further import FurtherFields
from feedline_plugins.formats.od_api.keypoints import KeypointOptions, keypoint_features
from feedline_plugins.formats.od_api.labels import Column, ImageClasses
from feedline_plugins.formats.od_api.parts import PARTS
from feedline_plugins.formats.od_api.reading import Part, Reading
from feedline_plugins.formats.od_api.sequence import ANNOTATED, IMAGE, all_frames, read_frame
from feedline_plugins.formats.od_api.writer import BOX_KEYS, detection_features
from feedline_plugins.formats.skeleton import SKELETONS

_TEXT = tf.io.FixedLenFeature([], tf.string, "")
_CLASS_OPTIONS = ("label_map", "num_classes", "first_class")


@dataclass(frozen=True)
class OdApi(KeypointOptions, ClassOptions, feedline.Format):
    """Examples or SequenceExamples in the layout of the TensorFlow Object Detection API.

    Fields: `image`, `boxes`, `classes`, `num_instances`, `source_id` and `filename`; on request, `keypoints` and those
    of `load`. A sequence gives rows of one frame each, which also have `is_annotated`.

    Further fields cost time, so they are read only on request. They are stored under these keys:

    - `masks`: `image/object/mask`, as PNG files or numbers of the image's size. A record without them is bad.
    - `is_crowd`, `group_of`, `difficult`, `area`: `image/object/NAME`, or else 0. `area` stays in stored pixels.
    - `weights`, `mask_weights`: `image/object/weight` and `image/object/mask/weight`, or else 1.
    - `track_ids`: `image/object/track/label`, or else 0.
    - `multiclass_scores`: `image/object/class/multiclass_scores`, with or without a background column, or else one-hot.
    - `densepose`: `image/object/densepose/*`. Points that leave the image are removed. A flip needs `densepose_table`
      and the extra `densepose`.
    - `oriented_boxes`: `image/object/corners/x` and `y`, as shares of the image's sides, or else the upright box.
    - `image_classes`: `image/class/label` or `text`, as 1 or 0 for each class, or else all 1.
    - `image_confidences`: `image/class/confidence`, placed likewise, or else 1 for each listed class.
    - `verified_neg_classes`, `not_exhaustive_classes`: `image/neg_category_ids` and
      `image/not_exhaustive_category_ids`, or else all 0.
    - `additional_channels`: `image/additional_channels/encoded`, of the image's size. A record without them is bad.
    - `context_features`: `image/context_features`. Set `padding.sizes.context`.
    - `original_image`: the image once more, changed only by steps that have `view: all`, such as the final resize.

    Validation files may lack the last class, so set `num_classes` or `label_map`. A class's text is looked up by `name`
    and `display_name`. Where two items share a text, the stored id decides if it is one of them, and else the larger
    wins. Items that share an id are several names of one class, which gives a warning.

    `padding=fit` and filters cannot know which frame of a sequence will be drawn, so set `frame` when you use them. On
    data without the API's keys, the only options are `label_map`, `num_classes`, `first_class`, and `is_crowd`, `area`
    and `difficult` in `load`.
    """

    id_keys = ("image/source_id", "image/filename", "clip/media_id")
    always: ClassVar[tuple[str, ...]] = ()

    load: tuple[str, ...] = ()
    """Further fields to read. For each object: `masks`, `mask_weights`, `is_crowd`, `group_of`, `difficult`, `area`,
    `weights`, `track_ids`, `multiclass_scores`, `densepose`, `oriented_boxes`. For the image: `image_classes`,
    `image_confidences`, `verified_neg_classes`, `not_exhaustive_classes`, `additional_channels`, `context_features`,
    `original_image`, and `source` (which gives `hash`, `key` and `original_image_spatial_shape`)."""
    densepose_table: str | None = None
    """DensePose's `UV_symmetry_transforms.mat`, without which its points cannot be flipped."""
    frame: Literal["random", "all"] | NonNegativeInt = "random"
    """What training takes from a sequence in each epoch: a random frame, all, or the one with this number from 0.
    Evaluation takes all."""
    fields: dict[str, Declaration] = field(default_factory=dict)
    """Keys of your own, declared as in the format `example`. Those on the axis `instances` follow their objects."""
    labeled_classes: str | None = None
    """The key of a list of ids: the classes that were looked for in the image. It gives `labeled_classes`, float32
    [classes], which is 1 for each of them, or for all where the list is empty."""
    keep_empty_boxes: bool = False
    """Keep objects whose box has no area, as the API does. Those that a crop has cut off then stay too."""
    sequences: bool = feedline.derived(False)
    parts: tuple[Part, ...] = feedline.derived(())
    declared: _Declared = feedline.derived()  # reads records that have boxes, but under other keys

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.load:
            if name not in PARTS:
                raise feedline.ConfigError(feedline.unknown("field", name, PARTS), "load")

    def prepare(self, data: feedline.Survey) -> Self:
        if found := detection_fields(data):
            return replace(self, declared=self._declared(found, data))
        labels = LabelMap.read(self.label_map) if self.label_map else None
        names = labels.names if labels else data.schema.class_names(CLASS_ID)
        prepared = replace(
            self, labels=labels, class_names=names, sequences=IMAGE in data.schema.keys(4, sequence=True)
        )
        # Later plugins cannot count the classes of a sequence, since they see only some of its frames.
        if not prepared.class_count and (prepared.sequences or any(part.needs_class_count for part in self._chosen)):
            highest = int(data.measure_records(prepared._highest_id).max())
            prepared = replace(prepared, num_classes=max(highest - self.first_class + 1, 1))
        parts = tuple(part.prepare(data, prepared) for part in self._chosen)
        prepared = replace(prepared, parts=parts).with_keypoints(data, labels)
        refuse_wrong_kinds(prepared, self.fields, data)
        return prepared

    def reads(self, name: str) -> bool:
        return name in ("image", "boxes", "classes", *self.always, *self.load, *(f.kind for f in self.fields.values()))

    def lists_only(self, axis: str) -> bool:
        return axis == "instances" and not self.expand_hierarchy and type(self).__call__ is OdApi.__call__

    def with_labels(self, names: Collection[str]) -> Self:
        if self.declared:
            return self if (more := self.declared.with_labels(names)) is self.declared else replace(self, declared=more)
        given = {*self.fields, *(part.name for part in self.parts if isinstance(part, Column))}
        wanted = (PARTS.get(name) for name in sorted({*names} - given))
        columns = [replace(part, unasked=True) for part in wanted if isinstance(part, Column)]
        return replace(self, parts=(*self.parts, *columns)) if columns else self

    def source_id(self, record: feedline.Record) -> tf.Tensor:
        return self.declared.source_id(record) if self.declared else super().source_id(record)

    def rows(self, record: feedline.Record) -> tf.Tensor | None:
        if not (self.sequences and self._takes_all_frames(record)):
            return None
        return tf.maximum(all_frames(record, IMAGE, tf.string).nrows(), 1)  # no frame: one row, which fails

    def __call__(self, record: feedline.Record) -> feedline.Example:
        if self.declared:
            return self.declared(record)
        reading = self._read(record)
        stated_size = reading["image/height"], reading["image/width"]
        image = record.image(reading[IMAGE], IMAGE, filename=reading["image/filename"], stated_size=stated_size)
        box_keys = [reading.stored(key) for key in BOX_KEYS]
        repair = record.settings.data.repair_boxes
        boxes = pixel_boxes(columns(reading.parsed, box_keys), box_keys, image.upright_size, repair)
        example = feedline.Example(
            {
                "image": image,
                "boxes": feedline.Boxes(boxes, drops=not self.keep_empty_boxes),
                "classes": self.classes(reading),
                "num_instances": feedline.Length(of="instances"),
                "source_id": feedline.Text(reading["image/source_id"]),
                "filename": feedline.Text(reading["image/filename"]),
            }
        )
        example = trimmed(example, record)
        if self.sequences:
            annotated = tf.cast(reading.optional(ANNOTATED, 1, 1, "frame")[0] != 0, tf.int32)
            example = example.set(is_annotated=feedline.Field(annotated, bookkeeping=True))
        for part in self.parts:
            example = example.set(**part.read(example, reading))
        if any(declared.kind == "boxes" for declared in self.fields.values()):
            example = trimmed(example, record)
        return self.with_final_classes(self.add_keypoints(example, reading))

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        # Where the config does not describe the keypoints, the demo records store their names.
        named = self.pairs is None and not (self.stated_count or self.limbs or self.keypoint_weights)
        skeleton = SKELETONS["coco"] if named else self.demo_skeleton(17)
        objects = bars if "oriented_boxes" in self.load else shapes
        for number in range(count):
            scene = figures(random, skeleton) if self.has_keypoints else objects(random)
            texts = [(FIGURE_NAMES if self.has_keypoints else CLASS_NAMES)[id] for id in scene.classes]
            size = scene.pixels.shape[0], scene.pixels.shape[1]
            ids = scene.classes.tolist()
            features = detection_features(encode(scene.pixels), size, scene.boxes, ids, texts, source_id=str(number))
            if isinstance(scene, Figures):
                features |= keypoint_features(scene.keypoints, size, skeleton.names if named else ())
            for part in self._chosen:
                features |= part.sample(scene, random)
            yield feedline.serialize(features)

    @property
    def _chosen(self) -> list[Part]:
        parts = [part for name, part in PARTS.items() if name in (*self.always, *self.load)]
        if self.labeled_classes:
            parts.append(ImageClasses("labeled_classes", self.labeled_classes, if_empty=1.0))
        return [*parts, FurtherFields.of(self.fields)] if self.fields else parts

    def _declared(self, found: Mapping[str, Mapping[str, Any]], data: feedline.Survey) -> _Declared:
        """The same fields, from the keys that were `found`. Most options concern the conventional keys."""
        options = (each for each in dataclasses.fields(self) if each.repr)
        given = {each.name: value for each in options if (value := getattr(self, each.name)) not in (each.default, {})}
        fields = {name: Declaration(**found[name]) for name in ("image", "boxes")}
        of_classes = {name: given.pop(name) for name in _CLASS_OPTIONS if name in given}
        fields["classes"] = Declaration(kind="classes", **of_classes).filled_from(found["classes"])
        id_key = data.schema.fields.get("source_id", {}).get("key")
        for name, key in ("source_id", id_key or "image/source_id"), ("filename", "image/filename"):
            fields[name] = Declaration(key, "text", default="")
        declared = _Declared(fields, id_key).prepare(data).with_labels(self.load)
        if set(declared.extra) == set(self.load):
            given.pop("load", None)
        for option in ["name"] if self.always else given:
            problem = f"needs the Object Detection API's keys, but {data.files[0]} has others."
            raise feedline.ConfigError(f"{problem} {declare(found)}", option)
        return declared

    def _takes_all_frames(self, record: feedline.Record) -> bool:
        return self.frame == "all" or not record.settings.training

    def _read(self, record: feedline.Record) -> Reading:
        spec: dict[str, Any] = {
            IMAGE: tf.io.FixedLenFeature([], tf.string),
            "image/source_id": _TEXT,
            "image/filename": _TEXT,
            **dict.fromkeys(("image/height", "image/width"), tf.io.FixedLenFeature([], tf.int64, 0)),
            **dict.fromkeys(BOX_KEYS, tf.float32),
            CLASS_ID: tf.int64,
            CLASS_TEXT: tf.string,
            **self.keypoint_spec(),
        }
        for part in self.parts:
            spec |= part.spec()
        if not self.sequences:
            return Reading(record, record.parse(spec))
        frame = record.part if self._takes_all_frames(record) else self.frame
        if isinstance(frame, str):
            frame = None if record.rng.enabled else 0
        return read_frame(record, spec | {ANNOTATED: tf.int64}, frame)

    def _highest_id(self, record: feedline.Record) -> tf.Tensor:
        keys = [CLASS_ID, *(part.id_key for part in self._chosen if isinstance(part, ImageClasses))]
        lists = list(record.parse(dict.fromkeys(keys, tf.int64)).values())
        if self.sequences:
            lists.append(all_frames(record, CLASS_ID, tf.int64).values)
        return tf.reduce_max(tf.concat([[0], *lists], 0))


@dataclass(frozen=True)
class OdApiFull(OdApi):
    """The format `od_api` with all that the Object Detection API reads unasked, and what `load` adds.

    That is `source`, `is_crowd`, `group_of`, `difficult`, `area`, `weights`, `image_classes`, `verified_neg_classes`
    and `not_exhaustive_classes`. `masks` bring `mask_weights` with them.
    """

    always = (
        *("source", "is_crowd", "group_of", "difficult", "area", "weights"),
        *("image_classes", "verified_neg_classes", "not_exhaustive_classes"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if "masks" in self.load and "mask_weights" not in self.load:
            object.__setattr__(self, "load", (*self.load, "mask_weights"))

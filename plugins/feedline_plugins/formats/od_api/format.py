"""The format plugin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeInt, PositiveInt

import feedline
from feedline_plugins.demo.figures import FIGURE_NAMES, Figures, figures
from feedline_plugins.demo.shapes import CLASS_NAMES, encode, shapes
from feedline_plugins.formats.boxes import columns, pixel_boxes
from feedline_plugins.formats.od_api.keypoints import KeypointOptions, keypoint_features
from feedline_plugins.formats.od_api.label_map import LabelMap, look_up
from feedline_plugins.formats.od_api.writer import BOX_KEYS, detection_features

_TEXT = tf.io.FixedLenFeature([], tf.string, "")
_LABEL, _NAME = "image/object/class/label", "image/object/class/text"


@dataclass(frozen=True)
class OdApi(KeypointOptions, feedline.Format):
    """Examples in the layout of the TensorFlow Object Detection API.

    Fields: `image`, `boxes`, `classes`, `num_instances`, `source_id` and `filename`; on request, `keypoints`.
    """

    id_keys = ("image/source_id", "image/filename")

    label_map: str | None = None
    """A `.pbtxt` file. With it, classes are looked up by their text where a record has any."""
    num_classes: PositiveInt | None = None
    """How many classes there are. Unset: as the label map says, or else as the data does."""
    first_class: NonNegativeInt = 1
    """The lowest class id. A lower one is a fault."""
    labels: LabelMap | None = feedline.derived()

    def prepare(self, data: feedline.Survey) -> Self:
        labels = LabelMap.read(self.label_map) if self.label_map else None
        return replace(self, labels=labels).with_keypoints(data, labels)

    def __call__(self, record: feedline.Record) -> feedline.Example:
        parsed = record.parse(
            {
                "image/encoded": tf.io.FixedLenFeature([], tf.string),
                "image/source_id": _TEXT,
                "image/filename": _TEXT,
                **dict.fromkeys(BOX_KEYS, tf.float32),
                _LABEL: tf.int64,
                _NAME: tf.string,
                **self.keypoint_spec(),
            }
        )
        image = record.image(parsed["image/encoded"], "image/encoded", filename=parsed["image/filename"])
        boxes = pixel_boxes(columns(parsed, BOX_KEYS), BOX_KEYS, image.upright_size)
        example = feedline.Example(
            {
                "image": image,
                "boxes": feedline.Boxes(boxes),
                "classes": self._classes(parsed),
                "num_instances": feedline.Length(of="instances"),
                "source_id": feedline.Text(parsed["image/source_id"]),
                "filename": feedline.Text(parsed["image/filename"]),
            }
        )
        return self.add_keypoints(example, parsed)

    def samples(self, count: int, random: np.random.Generator) -> Iterator[bytes]:
        for number in range(count):
            scene = figures(random, self.demo_skeleton(17)) if self.has_keypoints else shapes(random)
            texts = [(FIGURE_NAMES if self.has_keypoints else CLASS_NAMES)[id] for id in scene.classes]
            size = scene.pixels.shape[0], scene.pixels.shape[1]
            ids = scene.classes.tolist()
            features = detection_features(encode(scene.pixels), size, scene.boxes, ids, texts, source_id=str(number))
            if isinstance(scene, Figures):
                features |= keypoint_features(scene.keypoints, size)
            yield feedline.serialize(features)

    def _classes(self, parsed: Mapping[str, tf.Tensor]) -> feedline.Classes:
        ids, texts = tf.cast(parsed[_LABEL], tf.int32), parsed[_NAME]
        named = tf.reduce_any(texts != "")
        names = self.labels.names if self.labels else {}
        count = self.num_classes or (max(names) - self.first_class + 1 if names else None)
        if self.labels:
            found = look_up(texts, self.labels.ids)
            feedline.check((found >= 0) | ~named, _NAME, f"{{!r}} is not in {self.label_map!r}. Add it.", texts)
            ids = tf.cond(named, lambda: found, lambda: ids)
        else:
            feedline.check(~named | (tf.size(ids) > 0), _LABEL, "it is empty. Set `format.label_map` to use the texts.")
        problem = f"the id {{}} is below {self.first_class}. If ids start at 0, set `format.first_class=0`."
        feedline.check(ids >= self.first_class, _LABEL, problem, ids)
        if count:
            problem = f"the id {{}} is past the {count} classes of the config."
            feedline.check(ids < self.first_class + count, _LABEL, problem, ids)
        return feedline.Classes(ids, ("instances",), names=names, first=self.first_class, count=count)

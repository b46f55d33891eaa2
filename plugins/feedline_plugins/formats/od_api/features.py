"""Optional inputs of a model, beside the image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.demo.shapes import Scene, encode
from feedline_plugins.formats.od_api.reading import Part, Reading

if TYPE_CHECKING:
    from feedline_plugins.formats.od_api.format import OdApi

_CHANNELS, _SHA256 = "image/additional_channels/encoded", "image/key/sha256"
_CONTEXT, _LENGTH, _IDS = (f"image/context_feature{end}" for end in ("s", "_length", "s_image_id_list"))


@dataclass(frozen=True)
class Source(Part):
    """The identity and size of the stored image."""

    def spec(self) -> dict[str, Any]:
        return {_SHA256: tf.io.FixedLenFeature([], tf.string, "")}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        id = example["source_id"]
        identity = tf.cond(id == "", lambda: example["filename"] + reading["image/encoded"], lambda: id)
        number = tf.cast(tf.strings.to_hash_bucket_fast(identity, 2**31), tf.int32)
        return {
            "hash": feedline.Field(number, role="feature"),
            "key": feedline.Text(reading[_SHA256]),
            "original_image_spatial_shape": feedline.Field(tf.stack(example.size), role="feature"),
        }


@dataclass(frozen=True)
class OriginalImage(Part):
    """The image once more, in a view of its own, which only the steps that name it change."""

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        return {"original_image": replace(example.find(feedline.Image)["image"], view="original_image")}


@dataclass(frozen=True)
class AdditionalChannels(Part):
    """One-channel images that lie over the picture, such as depth."""

    count: int = 0

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        count = len(data.schema.first_with(_CHANNELS)[_CHANNELS])
        return replace(self, count=count or _absent("additional_channels", _CHANNELS))

    def spec(self) -> dict[str, Any]:
        return {_CHANNELS: tf.string}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        files, fields = reading[_CHANNELS], {}
        problem = f"it has {{}} channels, but the first record has {self.count}. All need the same."
        feedline.check(tf.size(files) == self.count, _CHANNELS, problem, tf.size(files))
        for number in range(self.count):
            image = reading.record.image(files[number], _CHANNELS, channels=1)
            problem = f"channel {number} is {{}} × {{}} pixels, but the image is {{}} × {{}}. Store it at that size."
            same = tf.stack(image.upright_size) == tf.stack(example.size)
            feedline.check(same, _CHANNELS, problem, *image.upright_size, *example.size)
            fields[f"additional_channel_{number}"] = image
        return dict(fields)

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        return {_CHANNELS: [encode(scene.pixels.max(-1) - scene.pixels.min(-1), ".png")]}


@dataclass(frozen=True)
class ContextFeatures(Part):
    """The memory bank of Context R-CNN: vectors of one length on the axis `context`."""

    length: int = 0

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        length = max([0, *data.schema.first_with(_CONTEXT)[_LENGTH], *data.schema.first_with(_LENGTH)[_LENGTH]])
        return replace(self, length=length or _absent("context_features", _LENGTH))

    def spec(self) -> dict[str, Any]:
        return {_CONTEXT: tf.float32, _LENGTH: tf.io.FixedLenFeature([], tf.int64, self.length), _IDS: tf.string}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        size, length = tf.size(reading[_CONTEXT]), reading[_LENGTH]
        problem = f"it is {{}}, but {self.length} in the first record. All need the same."
        feedline.check((length == self.length) | (size == 0), _LENGTH, problem, length)
        problem = f"its {{}} values are no whole number of vectors of length {self.length}."
        feedline.check(size % self.length == 0, _CONTEXT, problem, size)
        vectors = tf.reshape(reading[_CONTEXT], [-1, self.length])
        ids = reading.optional(_IDS, size // self.length, "", "vectors")
        return {
            "context_features": feedline.Field(vectors, ("context",), role="feature"),
            "context_features_image_id_list": feedline.Text(ids, ("context",)),
            "context_feature_length": feedline.Field(tf.constant(self.length), role="feature"),
            "valid_context_size": feedline.Length(of="context", role="feature"),
        }

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        return {_CONTEXT: random.normal(size=(random.integers(1, 5), 8)), _LENGTH: 8}


def _absent(name: str, key: str) -> int:
    raise feedline.ConfigError(f"has `{name}`, but the first records hold no {key!r}. Take it out.", "load")

"""Instance masks, stored as PNG files or as numbers."""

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

MASK_KEY = "image/object/mask"


@dataclass(frozen=True)
class InstanceMasks(Part):
    dtype: tf.DType = tf.string

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        first = data.schema.first_with(MASK_KEY)[MASK_KEY]
        return replace(self, dtype={float: tf.float32, int: tf.int64}.get(type(first[0]), tf.string)) if first else self

    def spec(self) -> dict[str, Any]:
        return {MASK_KEY: self.dtype}

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        read = _files if self.dtype == tf.string else _numbers
        return {"masks": read(reading[MASK_KEY], example.length("instances"), *example.size)}

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        return {MASK_KEY: [encode(mask, ".png") for mask in scene.masks]}


def _files(files: tf.Tensor, count: Any, height: Any, width: Any) -> feedline.Masks:
    problem = "it has {} masks for {} objects. Store one for each, or take `masks` out of `format.load`."
    feedline.check(tf.size(files) == count, MASK_KEY, problem, tf.size(files), count)
    return feedline.Masks(files, size=(height, width))


def _numbers(values: tf.Tensor, count: Any, height: Any, width: Any) -> feedline.Masks:
    problem = "it has {} values, which are not {} masks of {} × {} pixels. Each must cover the whole image."
    size = tf.size(values)
    feedline.check(size == count * height * width, MASK_KEY, problem, size, count, height, width)
    return feedline.Masks(tf.reshape(tf.cast(values > 0, tf.uint8), [count, height, width]))

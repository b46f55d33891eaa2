"""What all keypoint targets share, and the plainest of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.targets.decoders import as_tensor, numpy_if_eager


@dataclass(frozen=True, kw_only=True)
class KeypointCodec(feedline.Target, ABC):
    """Reads `keypoints` [B, K, 2] and adds `keypoints_weights` [B, K], which is 0 for unlabelled and cut-off points."""

    canvas: tuple[int, int] = feedline.derived()
    count: int = feedline.derived()
    pairs: tuple[tuple[int, int], ...] | None = feedline.derived()

    @abstractmethod
    def encode(self, labels: feedline.Tensors) -> feedline.Tensors:
        """The new labels."""

    @abstractmethod
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        """`keypoints` [B, K, 2] in the pixels of the batch's images, and `scores` [B, K]."""

    def prepare(self, data: feedline.Survey) -> Self:
        keypoints = data.field("keypoints", feedline.Keypoints)
        if len(keypoints.axes) != 1:
            raise feedline.ConfigError("needs one instance in each row. Begin `augment` with `per_instance`.")
        return replace(self, canvas=data.canvas, count=keypoints.value.shape[0], pairs=keypoints.pairs)

    def finish(self, features: feedline.Tensors, labels: feedline.Tensors) -> tuple[feedline.Tensors, feedline.Tensors]:
        return features, {"keypoints_weights": labelled(labels), **labels, **self.encode(labels)}

    def to_source(self, predictions: Mapping[str, Any], transform: Any) -> dict[str, np.ndarray]:
        """Like `decode`, but in the source images' pixels, given `features["transform"]`. It undoes flips."""
        decoded = self.decode(predictions)
        mirrored = np.linalg.det(transform)[:, None] < 0
        return {
            "keypoints": feedline.points_to_source(decoded["keypoints"], transform, self.pairs or ()),
            "scores": np.where(mirrored, decoded["scores"][:, self.counterparts], decoded["scores"]),
        }

    @property
    def counterparts(self) -> list[int]:
        """For each keypoint, the one that a flip puts in its place."""
        other = {part: sum(pair) - part for pair in self.pairs or () for part in pair}
        return [other.get(part, part) for part in range(self.count)]

    @property
    def extent(self) -> np.ndarray:
        """The canvas's width and height."""
        return np.array(self.canvas[::-1], np.float32)


@dataclass(frozen=True)
class Coordinates(KeypointCodec):
    """`coordinates` [B, K, 2]: x and y as shares of the image's width and height, or 0 where the weight is."""

    def encode(self, labels: feedline.Tensors) -> feedline.Tensors:
        return {"coordinates": labels["keypoints"] / self.extent * labelled(labels)[..., None]}

    @numpy_if_eager
    def decode(self, predictions: Mapping[str, Any]) -> dict[str, Any]:
        points = predicted(predictions, "coordinates", (self.count, 2)) * self.extent
        return {"keypoints": points, "scores": tf.ones_like(points[..., 0])}


class _Absent(feedline.ConfigError, KeyError):
    """As a KeyError, it tells the engine that the model does not predict this target."""


def labelled(labels: feedline.Tensors) -> tf.Tensor:
    """float32 [B, K]: 1 for the points that are labelled and in the picture."""
    return tf.cast(labels["keypoints_visibility"] > 0, tf.float32)


def predicted(predictions: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> tf.Tensor:
    """float32 [B, *shape]. Of several stacks after the batch axis, it is the last."""
    if name not in predictions:
        raise _Absent(feedline.unknown("prediction", name, predictions))
    values = as_tensor(predictions[name], tf.float32)
    if values.shape[-len(shape) :] != shape or values.shape.rank - len(shape) not in (1, 2):
        raise feedline.ConfigError(f"the prediction {name!r} is {values.shape}, but must be a batch of {shape}.")
    return values if values.shape.rank == len(shape) + 1 else values[:, -1]

"""The small network that all heads share. It is sized for a demo on two cores."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras

import feedline


def model_input(pipe: feedline.Pipeline, name: str) -> Any:
    """A Keras input for one feature of the finished batches."""
    specs = [features for features, _ in pipe.finished_specs]
    if name not in specs[0]:
        raise feedline.ConfigError(feedline.unknown("feature", name, specs[0]))
    spec = specs[0][name].most_specific_common_supertype([other[name] for other in specs[1:]])
    return keras.Input(tuple(spec.shape[1:]), dtype=spec.dtype.name, name=name)


def find_target(pipe: feedline.Pipeline, usual: str, *facts: str) -> Any:
    """The target that a head learns from: any that has these attributes, as the `usual` one does."""
    for target in pipe.targets.values():
        if all(hasattr(target, fact) for fact in facts):
            return target
    raise feedline.ConfigError(f"needs the target `{usual}`. Add `target.{usual}={{}}`.")


def backbone(image: Any, stride: int = 16, width: int = 32) -> Any:
    """Features [B, ceil(H / stride), ceil(W / stride), width]. `stride` is a power of two."""
    first = min(stride, 4)
    features = _conv(width // 2, max(first, 3), strides=first)(image)
    for _ in range((stride // first).bit_length() - 1):
        features = _conv(width, 3, strides=2)(features)
    features = _conv(width, 3)(features)
    # Dilation lets a cell see further without losing resolution. It is left out where just one side of the image
    # varies, since TensorFlow then computes its padding wrongly.
    for dilation in (1, 1) if tuple(image.shape[1:3]).count(None) == 1 else (2, 4):
        features = keras.layers.Add()([features, _conv(width, 3, dilation_rate=dilation)(features)])
    return features


def _conv(filters: int, kernel: int, **options: int) -> Callable[[Any], Any]:
    return keras.layers.Conv2D(filters, kernel, padding="same", activation="relu", **options)

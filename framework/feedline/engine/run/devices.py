"""Where batches land."""

from __future__ import annotations

import functools
import logging
import sys
from typing import Any

import tensorflow as tf

from feedline.base.internals import on_serialising
from feedline.errors import ConfigError, unknown

log = logging.getLogger("feedline")


@functools.cache
def hide_gpus() -> None:
    """Leave the GPUs to another framework. TensorFlow would take nearly all their memory."""
    try:
        if tf.config.get_visible_devices("GPU"):
            tf.config.set_visible_devices([], "GPU")
    except RuntimeError:
        log.warning(
            "TensorFlow has started on the GPU already, and may hold its memory. "
            "Import `feedline.jax` or `feedline.torch` before making a pipeline or running any op."
        )


def landing_on(device: str, dataset: tf.data.Dataset, batches: int) -> tf.data.Dataset:
    """TensorFlow's copy forgets the length, and fails obscurely where a strategy wants to rebuild it."""

    def refuse(*arguments: Any, **options: Any) -> None:
        raise ConfigError(
            f"has put this dataset on {device}, so it cannot be distributed or serialised. Set it to null, or call "
            "`strategy.distribute_datasets_from_function(lambda context: pipe.input_fn(input_context=context))`.",
            "prefetch.device",
        )

    placed = dataset.apply(tf.data.experimental.prefetch_to_device(device, batches))
    placed.cardinality = dataset.cardinality
    on_serialising(placed, refuse)
    return placed


def landing_device(wanted: str | None) -> str | None:
    """The device that `prefetch.device` stands for here."""
    if "keras" in sys.modules and sys.modules["keras"].backend.backend() != "tensorflow":
        hide_gpus()
    if wanted is None:
        return None
    if wanted == "auto":
        # A strategy prefetches to its devices itself, and cannot take a dataset that already does.
        gpus = tf.config.list_logical_devices("GPU")
        return gpus[0].name if len(gpus) == 1 and not tf.distribute.has_strategy() else None
    names = {device.name.rpartition("device:")[2]: device.name for device in tf.config.list_logical_devices()}
    short = wanted.upper().rpartition("DEVICE:")[2].lstrip("/")
    if (found := names.get(short) or names.get(f"{short}:0")) is None:
        raise ConfigError(unknown("device", wanted, ["auto", "null", *names]), "prefetch.device")
    return found

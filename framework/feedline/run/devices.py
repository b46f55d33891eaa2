"""Where batches land."""

from __future__ import annotations

import tensorflow as tf

from feedline.errors import ConfigError, unknown


def landing_device(wanted: str | None) -> str | None:
    """The device that `prefetch.device` stands for here."""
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

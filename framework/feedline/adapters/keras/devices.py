"""The devices that `feedline train` divides each batch among."""

from __future__ import annotations

import glob
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import keras
import tensorflow as tf

from feedline.adapters.keras.plugin_model import on_jax
from feedline.errors import ConfigError, unknown

log = logging.getLogger("feedline")
_KEY = "train.devices"


def chosen_devices(wanted: int | list[str] | None) -> list[str]:
    """Names such as `gpu:0`. Call it before any op has run, since only then can the CPU be divided."""
    if isinstance(wanted, list):
        wanted = [name.lower().rpartition("device:")[2].lstrip("/") for name in wanted]
        _divide_cpu(1 + max((int(name[4:]) for name in wanted if re.fullmatch(r"cpu:\d\d?", name)), default=0))
    usual, cpus = _visible()
    if usual[0].startswith("cpu") and not isinstance(wanted, list) and _has_nvidia_gpu():
        remedy = "`pip install 'jax[cuda12]'`" if on_jax() else "Feedline's extra `cuda`, which brings its libraries"
        log.warning(f"This machine has an NVIDIA GPU, but {keras.backend.backend()} cannot use it. Install {remedy}.")
    if wanted is None:
        return usual if on_jax() or not usual[0].startswith("cpu") else usual[:1]
    if isinstance(wanted, int):
        if wanted > len(usual):
            problem = f"is {wanted}, but only {', '.join(usual)} can be seen. `[cpu:0,cpu:1]` divides the CPU."
            raise ConfigError(problem, _KEY)
        return usual[:wanted]
    for name in set(wanted) - {*usual, *cpus}:
        raise ConfigError(unknown("device", name, {*usual, *cpus}), _KEY)
    if len(set(wanted)) < len(wanted) or len({name.partition(":")[0] for name in wanted}) != 1:
        raise ConfigError("must name devices of one type, each once.", _KEY)
    return wanted


@contextmanager
def on_devices(names: list[str], batch_size: int) -> Iterator[None]:
    """A model that is made in here trains on them."""
    if batch_size % len(names):
        problem = f"is {batch_size}, which does not divide among {len(names)} devices. Change it, or set `{_KEY}`."
        raise ConfigError(problem, "batch_size")
    if names == _visible()[0][:1]:
        yield
    elif on_jax():
        with keras.distribution.DataParallel(devices=names).scope():
            yield
    else:
        with tf.distribute.MirroredStrategy([f"/{name}" for name in names]).scope():
            yield


def _visible() -> tuple[list[str], list[str]]:
    """Those of the backend's best type, and the CPUs."""
    if on_jax():
        return keras.distribution.list_devices(), keras.distribution.list_devices("cpu")
    gpus, cpus = (
        [f"{kind}:{n}" for n in range(len(tf.config.list_logical_devices(kind.upper())))] for kind in ("gpu", "cpu")
    )
    return gpus or cpus, cpus


def _divide_cpu(count: int) -> None:
    if count == 1:
        return
    with suppress(RuntimeError):  # the backend has started, and keeps the devices that it has
        if on_jax():
            import jax

            jax.config.update("jax_num_cpu_devices", count)
        else:
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)


def _has_nvidia_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and bool(
        glob.glob("/dev/nvidia[0-9]*") or (os.path.exists("/dev/dxg") and shutil.which("nvidia-smi"))
    )

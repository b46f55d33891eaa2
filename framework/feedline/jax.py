"""Batches for a JAX loop. Import it before a pipeline is made: that keeps TensorFlow off the GPU."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.adapters.for_jax import for_jax
from feedline.adapters.native import Arrays, native_batches
from feedline.engine.run.devices import hide_gpus
from feedline.errors import DataError
from feedline.pipeline import Pipeline

try:
    import jax
except ImportError as error:
    raise ImportError("feedline.jax needs JAX. Install it with `pip install feedline[jax]`.") from error

__all__ = ["batches", "finish"]

hide_gpus()
_FINISH: weakref.WeakKeyDictionary[Pipeline, Any] = weakref.WeakKeyDictionary()


def batches(pipe: Pipeline, start_step: int | None = None, device: Any = None) -> Iterator[tuple[Arrays, Arrays]]:
    """The batches of `pipe.dataset(start_step)` as JAX arrays, sent ahead to a device or a sharding.

    Under a sharding over several processes, each one's rows are its part of a global array. Text stays in NumPy.
    """

    def placed(name: str, array: np.ndarray) -> Any:
        if array.dtype == object:
            return array
        narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
        if array.dtype.kind in "iu" and narrow is not array and (narrow != array).any():
            raise DataError(f"{name!r} holds numbers beyond 32 bits. Set JAX_ENABLE_X64=1, or add it to `omit`.")
        if getattr(device, "is_fully_addressable", True):
            return jax.device_put(narrow, device)
        return jax.make_array_from_process_local_data(device, narrow)

    def send(features: Arrays, labels: Arrays) -> tuple[Arrays, Arrays]:
        return {k: placed(k, v) for k, v in features.items()}, {k: placed(k, v) for k, v in labels.items()}

    return native_batches(pipe, start_step, send)


def finish(pipe: Pipeline, features: Arrays, labels: Arrays) -> tuple[Arrays, Arrays]:
    """`pipe.finish` on JAX arrays, for use inside a jitted step."""
    if pipe.settings.finish == "host":
        return features, labels
    if pipe not in _FINISH:
        _FINISH[pipe] = for_jax(functools.partial(_finish, weakref.proxy(pipe)))
    return _FINISH[pipe]((features, labels))


def _finish(pipe: Pipeline, batch: Any) -> Any:
    """JAX has narrowed the 64-bit types, and needs the results narrowed too."""
    specs = pipe.element_spec
    wide = [
        {name: tf.cast(x, specs[n][name].dtype) if name in specs[n] else x for name, x in batch[n].items()}
        for n in (0, 1)
    ]
    return tf.nest.map_structure(
        lambda x: tf.cast(x, jax.dtypes.canonicalize_dtype(x.dtype.as_numpy_dtype)), pipe.finish(*wide)
    )

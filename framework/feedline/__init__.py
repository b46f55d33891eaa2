"""Feedline: from data and a Hydra config to static-shape, prefetched batches."""

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from feedline.base.garbage import collecting_rarely

# Unless TensorFlow pools host memory, every batch is mapped afresh, and the page faults cost more than decoding.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))  # the pool grows on demand; this lifts its cap

if TYPE_CHECKING:
    from feedline import jax as jax
    from feedline import keras as keras
    from feedline import torch as torch
    from feedline.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `feedline --help` need not wait for TensorFlow."""
    if name in ("jax", "keras", "testing", "torch"):
        return importlib.import_module(f"feedline.{name}")
    if name == "__all__" or not name.startswith("_"):
        submodule = importlib.util.find_spec(f"feedline.{name}")
        with collecting_rarely():
            api = None if submodule else importlib.import_module("feedline.api")
        if api and (name == "__all__" or name in api.__all__):
            return globals().setdefault(name, getattr(api, name))  # so that the next use costs nothing
    raise AttributeError(f"module 'feedline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "keras", "testing"]

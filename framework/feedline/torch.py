"""Batches for a PyTorch loop. Import it before a pipeline is made: that keeps TensorFlow off the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.adapters.native import Arrays, native_batches
from feedline.engine.run.devices import hide_gpus
from feedline.errors import ConfigError
from feedline.pipeline import Pipeline

try:
    import torch
except ImportError as error:
    raise ImportError("feedline.torch needs PyTorch. Install it with `pip install feedline[torch]`.") from error

__all__ = ["batches"]

hide_gpus()


def batches(pipe: Pipeline, start_step: int | None = None, device: Any = None) -> Iterator[tuple[Arrays, Arrays]]:
    """The batches of `pipe.dataset(start_step)` as tensors, sent ahead to `device`, or else to PyTorch's default one.

    Shapes and types stay as they are, so images have their channels last.
    """
    if pipe.settings.finish == "device":
        raise ConfigError("`device` cannot run inside a PyTorch step. Set `finish=host`.", "finish")
    target = torch.get_default_device() if device is None else torch.device(device)

    def place(name: str, array: np.ndarray) -> Any:
        own = np.array(array)  # a loop may change a tensor in place, and the batch's memory is TensorFlow's
        bfloat16 = array.dtype.name == "bfloat16"  # which `from_numpy` does not know
        tensor = torch.from_numpy(own.view(np.int16)).view(torch.bfloat16) if bfloat16 else torch.from_numpy(own)
        return tensor.pin_memory().to(target, non_blocking=True) if target.type == "cuda" else tensor.to(target)

    return native_batches(pipe, start_step, place)

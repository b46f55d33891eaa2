"""Data for trying a source."""

from __future__ import annotations

import functools
import io
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from feedline.data.finding.recognition import named_reader
from feedline.errors import ConfigError
from feedline.plugin.registry import registry

PYTHON = "python"
"""Among the names of sources, it stands for `Pipeline(config, source=rows)`."""
_ROWS = 7


def sample_rows() -> list[dict[str, Any]]:
    """What a source's `write_samples` is given."""

    def png(seed: int) -> bytes:
        file = io.BytesIO()
        pixels = np.random.default_rng(seed).integers(0, 256, (24 + seed, 40, 3), np.uint8)
        PIL.Image.fromarray(pixels).save(file, "PNG")
        return file.getvalue()

    return [{"image": png(number), "label": number % 3} for number in range(_ROWS)]


def sample_data(name: str) -> dict[str, Any]:
    """The keys of `data` that read the sample rows through a source. The files last as long as the process."""
    cls = registry().find("source", name)
    node, folder = {"name": name, **(cls.example_options or {})}, Path(tempfile.mkdtemp(dir=_scratch().name))
    try:
        source: Any = named_reader(node)
        path = source.write_samples(folder, sample_rows())
    except ModuleNotFoundError as error:
        raise ConfigError(f"needs the library {error.name!r}, which is not installed.", "data.source") from None
    if path is None:
        raise ConfigError("has no `write_samples`, so there is no data to try it on.", "data.source")
    return {"files": os.fspath(path).replace("${", "\\${"), "source": node, "split": "all"}


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="feedline-")

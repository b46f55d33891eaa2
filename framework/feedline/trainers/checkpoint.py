"""One file that holds a model's variables and the data's position, so that the two cannot disagree."""

from __future__ import annotations

import json
import os
import zipfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from feedline.cache import whole_file
from feedline.errors import ConfigError, DataError

VERSION = 1


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder) / "checkpoint.npz"

    def save(self, model: Any, state: dict[str, Any]) -> None:
        """A process that is killed in here leaves the earlier checkpoint as it was."""
        arrays: dict[str, Any] = {f"variable_{n}": np.asarray(v.numpy()) for n, v in enumerate(_variables(model))}
        for stale in self.path.parent.glob(f".*-{self.path.name}"):
            stale.unlink()
        with whole_file(self.path) as partial, partial.open("wb") as file:
            np.savez(file, version=VERSION, state=json.dumps(state), **arrays)
            file.flush()
            os.fsync(file.fileno())

    def state(self) -> dict[str, Any] | None:
        """What was saved beside the variables, or None if there is no checkpoint."""
        if not self.path.exists():
            return None
        try:
            with np.load(self.path) as stored:
                if stored["version"] > VERSION:
                    raise DataError(f"{self.path} was written by a newer Feedline. Upgrade to resume from it.")
                return json.loads(str(stored["state"]))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DataError(f"{self.path} is damaged ({error}). Remove it to start afresh.") from None

    def restore(self, model: Any) -> None:
        if not model.built:
            raise ConfigError(f"the model must be built before it can be restored from {self.path}.")
        if not getattr(model.optimizer, "built", False):
            with model.distribute_strategy.scope() if hasattr(model, "distribute_strategy") else nullcontext():
                model.optimizer.build(model.trainable_variables)
        with np.load(self.path) as stored:
            values = [stored[f"variable_{n}"] for n in range(sum(key.startswith("variable_") for key in stored))]
        variables = _variables(model)
        if [value.shape for value in values] != [tuple(variable.shape) for variable in variables]:
            raise ConfigError(f"{self.path} is from another model or optimizer. Use a new folder to start afresh.")
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value.view(variable.numpy().dtype) if value.dtype.kind == "V" else value)  # bfloat16


def _variables(model: Any) -> list[Any]:
    """Weights, the states of random layers, and the optimizer's slots. Metrics start anew."""
    metrics = {id(variable) for metric in model.metrics for variable in metric.variables}
    return [variable for variable in (*model.variables, *model.optimizer.variables) if id(variable) not in metrics]

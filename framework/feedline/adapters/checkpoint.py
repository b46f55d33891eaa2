"""One file that holds a model's variables and the data's position, so that the two cannot disagree.

Version 2 adds `layers`. A file of version 1 is told from another model's by the shapes alone.
"""

from __future__ import annotations

import io
import itertools
import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.processes import place_in_job
from feedline.data.finding.files import is_local
from feedline.engine.run.counts import Counts
from feedline.errors import ConfigError, DataError
from feedline.pipeline import Pipeline

VERSION = 2
_NAME = "checkpoint.npz"


class Checkpoint:
    """The folder may be on any of TensorFlow's file systems. `every` is the number of steps between saves."""

    def __init__(self, folder: str | os.PathLike[str], every: int | None = None) -> None:
        self._folder, self.every = os.path.expanduser(folder), every
        self.path = tf.io.gfile.join(self._folder, _NAME)

    def save(self, model: Any, state: dict[str, Any]) -> None:
        """A process that is killed in here leaves the earlier checkpoint as it was."""
        if hasattr(model, "jax_state_sync"):  # during an epoch, Keras on JAX keeps the values apart from the variables
            model.jax_state_sync()
            if place_in_job().number:  # all processes have the same values
                return
        arrays: dict[str, Any] = {f"variable_{n}": np.asarray(v.numpy()) for n, v in enumerate(_variables(model))}
        with self._whole_file() as file:
            np.savez(file, version=VERSION, state=json.dumps(state), layers=json.dumps(_outline(model)), **arrays)

    def state(self) -> dict[str, Any] | None:
        """What was saved beside the variables, or None if there is no checkpoint."""
        if not tf.io.gfile.exists(self.path):
            return None
        with self._opened() as stored:
            if stored["version"] > VERSION:
                raise DataError(f"{self.path} was written by a newer Feedline. Upgrade to resume from it.")
            return json.loads(str(stored["state"]))

    def restore(self, model: Any) -> None:
        if not model.built:
            raise ConfigError(f"the model must be built before it can be restored from {self.path}.")
        if not getattr(model.optimizer, "built", False):
            with model.distribute_strategy.scope() if hasattr(model, "distribute_strategy") else nullcontext():
                model.optimizer.build(model.trainable_variables)
        with self._opened() as stored:
            values = [stored[f"variable_{n}"] for n in range(sum(key.startswith("variable_") for key in stored))]
            layers = json.loads(str(stored["layers"])) if "layers" in stored else _outline(model)
        variables = _variables(model)
        shapes = [value.shape for value in values], [tuple(variable.shape) for variable in variables]
        for then, now in (*itertools.zip_longest(layers, _outline(model)), *itertools.zip_longest(*shapes)):
            if then != now:
                raise ConfigError(
                    f"{self.path} is from another model or optimizer: it has {then} where this one has {now}. "
                    "Use a new folder to start afresh."
                )
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value.view(variable.numpy().dtype) if value.dtype.kind == "V" else value)  # bfloat16

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with tf.io.gfile.GFile(self.path, "rb") as file, np.load(io.BytesIO(file.read())) as stored:
                yield stored
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DataError(f"{self.path} is damaged ({error}). Remove it to start afresh.") from None

    @contextmanager
    def _whole_file(self) -> Iterator[Any]:
        files, partial = tf.io.gfile, tf.io.gfile.join(self._folder, f".{uuid.uuid4().hex}-{_NAME}")
        try:
            files.makedirs(self._folder)
            for name in files.listdir(self._folder):
                if name.startswith(".") and name.endswith(f"-{_NAME}"):  # left by a process that was killed
                    files.remove(files.join(self._folder, name))
            if is_local(partial):
                with open(partial, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
            else:  # a remote file cannot seek while it is written
                yield (buffer := io.BytesIO())
                with files.GFile(partial, "wb") as file:
                    file.write(buffer.getvalue())
            files.rename(partial, self.path, overwrite=True)
        except (OSError, tf.errors.OpError) as error:
            with suppress(tf.errors.OpError):
                files.remove(partial)
            raise DataError(f"{self.path} cannot be written: {getattr(error, 'message', error)}") from None


def counts_in(state: dict[str, Any], pipe: Pipeline) -> Counts:
    """The counts of all steps up to a saved state. Of a run that did not save them, only the rows are known."""
    return Counts(state.get("counts") or {"rows": state.get("position", 0) // pipe.settings.shard.count})


def _variables(model: Any) -> list[Any]:
    """Weights, the states of random layers, and the optimizer's slots. Metrics start anew."""
    metrics = {id(variable) for metric in model.metrics for variable in metric.variables}
    return [variable for variable in (*model.variables, *model.optimizer.variables) if id(variable) not in metrics]


def _outline(model: Any) -> list[str]:
    """The kinds of the layers, with their activations, and of the optimizer. Names differ from build to build."""

    def kinds(layer: Any) -> Iterator[str]:
        for inner in layer.layers:
            if hasattr(inner, "layers"):
                yield from kinds(inner)
            else:
                activation = getattr(getattr(inner, "activation", None), "__name__", None)
                yield type(inner).__name__ + (f"({activation})" if activation else "")

    return [*kinds(model), type(getattr(model.optimizer, "inner_optimizer", model.optimizer)).__name__]

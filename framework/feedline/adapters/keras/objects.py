"""Keras's optimizers, schedules and callbacks, from their names and arguments in a config."""

from __future__ import annotations

import importlib.util
import inspect
import logging
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from feedline.adapters.job import TrainOptions
from feedline.adapters.runs.best import mode_of
from feedline.errors import ConfigError, under_key, unknown

log = logging.getLogger("feedline")
# Most are base classes or take Python objects. BackupAndRestore cannot restore the data's position, and RemoteMonitor
# would let the config of a run folder send requests.
_NOT_OFFERED = {
    *("Optimizer", "LossScaleOptimizer", "MultiOptimizer", "LearningRateSchedule", "Callback", "CallbackList"),
    *("LambdaCallback", "LearningRateScheduler", "OrbaxCheckpoint", "BackupAndRestore", "RemoteMonitor"),
}
_SPELLINGS = {
    "AdamW": "adamw",
    "RMSprop": "rmsprop",
    "TensorBoard": "tensorboard",
    "TerminateOnNaN": "terminate_on_nan",
}
_PATHS = {"log_dir": "tensorboard", "filename": "epochs.csv", "filepath": "epoch-{epoch}.weights.h5"}


def build_optimizer(options: TrainOptions, steps: int) -> Any:
    """`steps` is the length of the run."""
    with under_key("train.optimizer"):
        cls, given = _chosen("optimizer", keras.optimizers, keras.optimizers.Optimizer, options.optimizer)
        if "learning_rate" in given:
            raise ConfigError("is set by `train.learning_rate` and `train.schedule`.", "learning_rate")
        optimizer = _built(cls, given, learning_rate=options.learning_rate)
    if options.schedule is None:
        return optimizer
    with under_key("train.schedule"):
        updates = max(steps // (given.get("gradient_accumulation_steps") or 1), 1)
        schedule = _schedule(options.schedule, options.learning_rate, updates)
    return _built(cls, given, learning_rate=schedule)


def _schedule(node: object, rate: float, updates: int) -> Any:
    schedules = keras.optimizers.schedules
    cls, given = _chosen("schedule", schedules, schedules.LearningRateSchedule, node)
    warmup = given.get("warmup_steps") or 0
    if warmup >= updates:
        log.warning(f"The run ends after {updates} updates, within its {warmup} `train.schedule.warmup_steps`.")
    rates = {"initial_learning_rate": 0.0, "warmup_target": rate} if warmup else {"initial_learning_rate": rate}
    schedule = _built(cls, given, **rates, decay_steps=max(updates - warmup, 1), first_decay_steps=updates)
    for step in 0, updates:
        try:
            value = float(schedule(step))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{cls.__name__} cannot work with these arguments: {error}") from None
        if not 0 <= value < math.inf:
            raise ConfigError(f"gives the learning rate {value} at step {step}.")
    return schedule


def build_callbacks(options: TrainOptions, folder: Path) -> list[Any]:
    callbacks = []
    for key, node in (options.callbacks or {}).items():
        if node is None:
            continue
        with under_key(f"train.callbacks.{key}"):
            if not isinstance(node, Mapping):
                raise ConfigError(f"takes a callback's arguments by name, or `{{}}` for its defaults, not {node!r}.")
            cls, given = _chosen("callback", keras.callbacks, keras.callbacks.Callback, {"name": key, **node})
            if cls is keras.callbacks.TensorBoard and not importlib.util.find_spec("tensorboard"):
                raise ConfigError("needs TensorBoard. Install it with `pip install feedline[tensorboard]`.")
            if cls is keras.callbacks.ReduceLROnPlateau and options.schedule is not None:
                raise ConfigError("cannot change a rate that `train.schedule` sets. Leave one of them out.")
            for name in _PATHS.keys() & given.keys():
                if (path := Path(str(given[name]))).anchor or ".." in path.parts:
                    raise ConfigError(f"must lie in the run folder. Give a name such as {path.name!r}.", name)
            paths = {name: str(folder / str(given.pop(name, default))) for name, default in _PATHS.items()}
            monitor = given.get("monitor", options.monitor or "val_loss")
            mode = mode_of(monitor, options.monitor_mode if monitor == options.monitor else "auto")
            if given.get("mode", "auto") not in ("auto", "min", "max"):
                raise ConfigError(unknown("value", given["mode"], ("auto", "min", "max")), "mode")
            weights_only = paths["filepath"].endswith(".weights.h5")
            defaults = {"monitor": monitor, "mode": mode, "append": True, "save_weights_only": weights_only}
            callbacks.append(_built(cls, given, **paths, **defaults))
    return callbacks


def _chosen(what: str, module: Any, base: type, node: object) -> tuple[type, dict[str, Any]]:
    """The class that a node names, whatever its case and underscores, and the node's checked arguments."""
    given = dict(node) if isinstance(node, Mapping) else {"name": node}
    classes = {
        _snake_case(name): cls
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, base) and name not in _NOT_OFFERED
    }
    if (name := given.pop("name", "adam" if what == "optimizer" else None)) is None:
        raise ConfigError(f"must be set. Choose from: {', '.join(sorted(classes))}.", "name")
    cls = next((classes[each] for each in classes if each.replace("_", "") == str(name).replace("_", "").lower()), None)
    if cls is None:
        raise ConfigError(unknown(what, name, classes))
    parameters = _parameters(cls)
    for key, value in given.items():
        if key not in parameters:
            raise ConfigError(unknown("key", key, parameters), str(key))
        _check_type(key, value, parameters[key].default, numeric=what != "callback")
    return cls, given


def _check_type(key: str, value: object, default: object, numeric: bool) -> None:
    """Keras annotates no types, so an argument must be of the type of its default.

    With `numeric`, an argument whose default tells nothing must be a number, a list or null.
    """
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if isinstance(default, bool):
        fits, wanted = isinstance(value, bool), "true or false"
    elif isinstance(default, int | float):
        fits, wanted = is_number, "a number"
    else:
        fits, wanted = not numeric or is_number or isinstance(value, list | None), "a number"
    if not fits:
        raise ConfigError(f"must be {wanted}, not {value!r}.", key)


def _built(cls: type, given: Mapping[str, Any], **defaults: Any) -> Any:
    """Of the `defaults`, the class gets those that it takes."""
    parameters = _parameters(cls)
    arguments = {key: value for key, value in defaults.items() if key in parameters} | dict(given)
    for key, parameter in parameters.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise ConfigError("has no default, so it must be set.", key)
    try:
        return cls(**arguments)
    except (TypeError, ValueError) as error:
        raise ConfigError(" ".join(str(error).split())) from None


def _parameters(cls: Any) -> dict[str, inspect.Parameter]:
    named = inspect.signature(cls.__init__).parameters.items()
    return {key: each for key, each in named if key not in ("self", "name") and each.kind is not each.VAR_KEYWORD}


def _snake_case(name: str) -> str:
    return _SPELLINGS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z].)|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()

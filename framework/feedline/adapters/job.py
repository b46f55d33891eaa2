"""What `feedline train` hands to a trainer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Model


@dataclass(frozen=True)
class TrainOptions:
    epochs: PositiveInt = 6
    """How many passes over the data."""
    steps: PositiveInt | None = None
    """End at this step, in place of `epochs`."""
    learning_rate: PositiveFloat = 0.003
    """The optimizer's rate, or the highest of a schedule."""
    optimizer: str | dict[str, Any] = "adam"
    """A class of `keras.optimizers`: its name, or `name` and its arguments."""
    schedule: str | dict[str, Any] | None = None
    """A class of `keras.optimizers.schedules`, written like `optimizer`. Unless its arguments say otherwise, it starts
    from `learning_rate` and lasts for the whole run."""
    callbacks: dict[str, Any] | None = None
    """Classes of `keras.callbacks` by name, each with its arguments. They write into the run folder."""
    metrics: dict[str, Any] | None = None
    """Metric plugins for validation and `feedline evaluate`, written like `augment`. Unset: the model's own."""
    monitor: str | None = None
    """The figure, such as `val_AP`, whose best epoch is kept as `best.weights.h5` and given to Hydra's sweepers.
    Unset: sweepers get the last `val_loss`, or without validation the last `loss`."""
    monitor_mode: Literal["auto", "min", "max"] = "auto"
    """Which end of `monitor` is best. `auto` is `min` for a name with `loss`, `error`, `mae`, `mse` or `rmse` in it,
    and else `max`."""
    mixed_precision: Literal["bfloat16", "float16"] | None = None
    """The type that layers compute in. Weights and losses stay float32."""
    initial_weights: str | None = None
    """A run folder, or a file that Keras's `load_weights` reads, to start the network from."""
    skip_mismatch: bool = False
    """Leave out the initial weights that do not fit, such as those of a head for other classes."""
    jit_compile: bool | None = None
    """Compile the train step with XLA. Unset: as Keras decides."""
    devices: PositiveInt | list[str] | None = None
    """How many devices share each batch, or their names, as in `[gpu:0,gpu:2]`. Unset: all GPUs, or else the CPU."""
    validation_files: str | list[str] | None = None
    """Data to evaluate on after each epoch. Unset: the data's own held-out split, or with `data.split=train` the
    other side of the hash split."""
    checkpoint_every: PositiveInt = 500
    """Steps between checkpoints. One is also written after each epoch."""
    resume: str | None = None
    """A run folder to go on in, from its last checkpoint if it has one. Without `experiment=`, overrides apply to that
    run's own config. Unset, a folder that holds a run is resumed by its own config, and refused to any other."""
    accept_changes: bool = False
    """Resume at the same place in the data even though steps, sizes, padding or targets have changed."""


@dataclass(frozen=True)
class Job:
    model: Model
    pipe: Pipeline
    validation: Pipeline | None
    options: TrainOptions
    folder: Path
    devices: Sequence[str] = ()

"""What `feedline train` hands to a trainer."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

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
    """Adam's."""
    jit_compile: bool | None = None
    """Compile the train step with XLA. Unset: as Keras decides."""
    validation_files: str | list[str] | None = None
    """Data to evaluate on after each epoch. Unset: the data's own held-out split, or with `data.split=train` the
    other side of the hash split."""
    checkpoint_every: PositiveInt = 500
    """Steps between checkpoints. One is also written after each epoch."""
    resume: str | None = None
    """A run folder to go on in, from its last checkpoint if it has one."""


@dataclass(frozen=True)
class Job:
    model: Model
    pipe: Pipeline
    validation: Pipeline | None
    options: TrainOptions
    folder: Path

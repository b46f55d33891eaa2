"""Where a run's epochs begin and end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from feedline.pipeline import Pipeline


class Stretch(NamedTuple):
    """The work of one call of Keras's `fit`: consecutive epochs of equal length, since it can take no others."""

    step: int
    epoch: int
    epochs: int
    length: int


class Epochs:
    """A run's epochs. They are counted in rows, so that a resume under another batch size keeps its place in them."""

    def __init__(self, pipe: Pipeline, steps_per_epoch: int, epochs: int, steps: int | None) -> None:
        self.length = steps_per_epoch
        self._lead = pipe.position(0) // pipe.settings.global_batch
        self.end = epochs * steps_per_epoch - self._lead if steps is None else steps
        """The step at which the run ends."""

    @property
    def count(self) -> int:
        return self.at(self.end - 1)[0] + 1

    def at(self, step: int) -> tuple[int, int]:
        """A step's epoch, and how many steps of that epoch the run has still to take."""
        epoch, begun = divmod(step + self._lead, self.length)
        return epoch, min(self.length - begun, self.end - step)

    def begins_at(self, step: int) -> bool:
        return (step + self._lead) % self.length == 0

    def stretches(self, step: int, steps_per_execution: int = 1) -> Iterator[Stretch]:
        """The calls of `fit` from this step on, usually one.

        An epoch gets a call of its own if it is cut short, or if `steps_per_execution` would run past its end.
        """
        while step < self.end:
            epoch, length = self.at(step)
            whole = length == self.length and length % steps_per_execution == 0
            epochs = (self.end - step) // length if whole else 1
            yield Stretch(step, epoch, epochs, length)
            step += epochs * length

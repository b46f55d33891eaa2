"""Where a run's epochs begin and end."""

from __future__ import annotations

from feedline.pipeline import Pipeline


class Epochs:
    """They are counted in rows, so that they go on where they were when a run resumes under another batch size."""

    def __init__(self, pipe: Pipeline, steps_per_epoch: int, epochs: int, steps: int | None) -> None:
        self._length = steps_per_epoch
        self._lead = pipe.position(0) // pipe.settings.global_batch
        self.end = epochs * steps_per_epoch - self._lead if steps is None else steps
        """The step at which the run ends."""

    def at(self, step: int) -> tuple[int, int]:
        """A step's epoch, and how many steps of that epoch the run has still to take."""
        epoch, begun = divmod(step + self._lead, self._length)
        return epoch, min(self._length - begun, self.end - step)

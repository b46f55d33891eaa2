"""Batches for a PyTorch loop. Import it before a pipeline is made: that keeps TensorFlow off the GPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline.adapters.native import in_numpy
from feedline.engine.run.devices import hide_gpus
from feedline.pipeline import Pipeline, first_step_of, plan_of

try:
    from feedline.adapters.torch.tensors import Converter, stacked
except ModuleNotFoundError as error:
    raise ImportError("feedline.torch needs PyTorch. Install it with `pip install feedline[torch]`.") from error

__all__ = ["Loader", "batches"]

hide_gpus()


class Loader:
    """In the place of a `DataLoader`. Each pass is an epoch of (features, labels), and class ids are int64.

    Batches are sent ahead to `device`, or else to PyTorch's default one. With `channels_first`, pictures are
    [B, C, H, W]. With `lists`, a batch is as torchvision's detectors take it: a list of images, and a list of dicts
    with `boxes` and `labels`. Evaluation has no filler rows, so its last batch may be short.
    """

    def __init__(
        self, pipe: Pipeline, device: Any = None, *, channels_first: bool = False, lists: bool = False
    ) -> None:
        self.pipe, self._converter = pipe, Converter(pipe, device, channels_first, lists)
        self._step = first_step_of(pipe)  # that of the next batch
        self._done = 0  # the rows that all processes have had in this pass
        self._resumes, self._made_for = False, pipe.settings.shard
        self._batches: Iterator[Any] | None = None

    def __len__(self) -> int:
        """The batches of a pass. In evaluation, a process may have one fewer than another."""
        plan, settings = plan_of(self.pipe), self.pipe.settings
        if settings.training:
            return plan.steps_per_epoch
        sizes = [len(group.rows) for group in plan.groups] if plan.bucketed else [plan.rows]
        return sum(-(-(size - settings.shard.index * settings.batch_size) // settings.global_batch) for size in sizes)

    def __iter__(self) -> Iterator[Any]:
        settings = self.pipe.settings
        if not (self._resumes and self._done < self.pipe.rows):
            self._done = 0
        if not settings.training:
            self._step = self._step if self._done else 0
            self._batches = self._converter.batches(self.pipe, self._step, fillers=False)
        elif self._batches is None or settings.shard != self._made_for:
            self._batches, self._made_for = self._converter.batches(self.pipe, self._step), settings.shard
        self._resumes = False
        steps = -(-(self.pipe.rows - self._done) // settings.global_batch) if settings.training else None
        batches, self._batches = self._batches, None  # after an error, the next pass starts a new iterator
        for batch in itertools.islice(batches, steps):
            self._step, self._done, self._batches = self._step + 1, self._done + settings.global_batch, batches
            if batch is not None:
                yield batch
            self._batches = None
        self._batches = batches

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out. It is the same on all processes."""
        return {**self.pipe.state(self._step), "rows_of_pass": self._done}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass gives the rest of the saved one. The batch size and the number of processes may differ."""
        resumed = self.pipe.resume(state)
        if self.pipe.settings.training:
            self.pipe, self._step, self._done = resumed, state["step"], state.get("rows_of_pass", 0)
        elif resumed.position(0) == 0:  # an evaluation that is divided in another way starts over
            self._step, self._done = state["step"], state.get("rows_of_pass", 0)
        self._resumes, self._batches = True, None

    def score(self, predict: Callable[[Any, Any], Any], metrics: Mapping[str, Any]) -> dict[str, float]:
        """As `Pipeline.score`, but `predict` gets the two parts of a batch as this loader gives them.

        It may also return a dict for each row, with `boxes`, `labels` and `scores`, as torchvision's detectors do.
        """
        converter = self._converter

        def predicted(*batch: Any) -> Any:
            outputs = predict(*converter.arrived(converter.send(*map(in_numpy, batch))))
            return stacked(outputs) if isinstance(outputs, list) else converter.channels_last(outputs)

        return self.pipe.score(predicted, metrics)


def batches(
    pipe: Pipeline,
    start_step: int | None = None,
    device: Any = None,
    *,
    channels_first: bool = False,
    lists: bool = False,
) -> Iterator[Any]:
    """The batches of `pipe.dataset(start_step)`, endless in training. The other arguments are those of `Loader`."""
    return Converter(pipe, device, channels_first, lists).batches(pipe, start_step)

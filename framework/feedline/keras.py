"""Training and evaluating Keras models on a pipeline."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

import keras

from feedline.errors import ConfigError
from feedline.pipeline import Pipeline
from feedline.run.faults import raising_faults
from feedline.trainers.checkpoint import Checkpoint
from feedline.trainers.epochs import Epochs
from feedline.trainers.keras_adapter import KerasAdapter

__all__ = ["evaluate", "fit"]


def fit(
    model: keras.Model,
    pipe: Pipeline,
    epochs: int = 1,
    validation: Pipeline | None = None,
    *,
    steps: int | None = None,
    inputs: Any = None,
    outputs: Any = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_every: int | None = None,
    **options: Any,
) -> keras.callbacks.History:
    """`model.fit`, with the keys that the model names, the step count, and weight 0 for filler rows.

    `steps` ends the run at that step, in place of `epochs`. `inputs` and `outputs` name the features and labels
    to hand over, where the model's own names do not. With `checkpoint_dir`, a checkpoint is written after each
    epoch and every `checkpoint_every` steps, and a run that finds one there goes on at the exact next batch.
    Other arguments go to `model.fit`. The result's `counts` says what was skipped, clipped and padded.
    """
    if not pipe.settings.training:
        raise ConfigError("must be `train` for the pipeline to fit on. Pass this one as `validation`.", "mode")
    per_epoch = options.pop("steps_per_epoch", None) or pipe.steps_per_epoch
    done = options.pop("initial_epoch", 0) * per_epoch
    checkpoint = None if checkpoint_dir is None else Checkpoint(checkpoint_dir)
    if checkpoint and (state := checkpoint.state()):
        pipe, done = pipe.resume(state), state["step"]
        checkpoint.restore(model)
    adapter = KerasAdapter(model, pipe, inputs, outputs)
    schedule = Epochs(pipe, per_epoch, epochs, steps)
    progress = _Progress(adapter, done, checkpoint, checkpoint_every)
    history = keras.callbacks.History()
    history.epoch, callbacks = [], [*(options.pop("callbacks", None) or ()), progress]
    with ExitStack() as stack:
        stack.enter_context(raising_faults())
        stack.enter_context(adapter.finishing_in(model, "train_step"))
        if validation is not None:
            held_out = _evaluation_adapter(model, validation, inputs, outputs)
            stack.enter_context(held_out.finishing_in(model, "test_step"))
            options = {"validation_data": held_out.dataset(), **options}
        # Keras's epochs are equally long, so a part of one takes a call of its own.
        while progress.step < schedule.end:
            epoch, length = schedule.at(progress.step)
            count = (schedule.end - progress.step) // per_epoch if length == per_epoch else 1
            part = model.fit(
                adapter.dataset(progress.step),
                initial_epoch=epoch,
                epochs=epoch + count,
                steps_per_epoch=length,
                callbacks=callbacks,
                **{"shuffle": False, **options},
            )
            history.epoch += part.epoch
            history.params = part.params
            for name, values in part.history.items():
                history.history.setdefault(name, []).extend(values)
            if model.stop_training or not part.epoch:
                break
    history.set_model(model)
    history.counts = adapter.counts
    if options.get("verbose", "auto"):
        print(f"Input: {adapter.counts}")
    return history


def evaluate(model: keras.Model, pipe: Pipeline, *, inputs: Any = None, outputs: Any = None, **options: Any) -> Any:
    """`model.evaluate` on one pass, as a dict of metrics. Filler rows have weight 0."""
    adapter = _evaluation_adapter(model, pipe, inputs, outputs)
    with raising_faults(), adapter.finishing_in(model, "test_step"):
        return model.evaluate(adapter.dataset(), **{"return_dict": True, **options})


def _evaluation_adapter(model: keras.Model, pipe: Pipeline, inputs: Any, outputs: Any) -> KerasAdapter:
    if pipe.settings.training:
        raise ConfigError("must be `eval` for a pipeline to evaluate on.", "mode")
    return KerasAdapter(model, pipe, inputs, outputs)


class _Progress(keras.callbacks.Callback):
    """Follows the steps taken: sums their counts, and writes checkpoints."""

    def __init__(self, adapter: KerasAdapter, step: int, checkpoint: Checkpoint | None, every: int | None) -> None:
        super().__init__()
        self.step = self._epoch_start = self._saved = step
        self._adapter, self._checkpoint, self._every = adapter, checkpoint, every

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch_start = self.step

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.step = self._epoch_start + batch + 1
        self._adapter.consumed(self.step)
        if self._every and self.step - self._saved >= self._every:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._save()

    def _save(self) -> None:
        if self._checkpoint and self.step > self._saved:
            self._checkpoint.save(self.model, self._adapter.pipe.state(self.step))
            self._saved = self.step

"""The callbacks of `feedline.keras.fit`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from feedline.adapters.checkpoint import Checkpoint
from feedline.adapters.epochs import Epochs, Stretch
from feedline.adapters.keras.adapter import TrainingAdapter
from feedline.engine.run.counts import Counts


def run_callbacks(
    model: Any,
    callbacks: Any,
    verbose: int | str,
    adapter: TrainingAdapter,
    schedule: Epochs,
    step: int,
    checkpoint: Checkpoint | None,
) -> _OneRun:
    """A `CallbackList` of the Keras that the model comes from, which may be `tf_keras`."""
    legacy = any(cls.__module__.startswith("tf_keras.") for cls in type(model).__mro__)
    base = importlib.import_module("tf_keras" if legacy else "keras").callbacks.CallbackList
    result = type("CallbackList", (_OneRun, base), {})(
        getattr(callbacks, "callbacks", callbacks),
        add_history=True,
        add_progbar=verbose != 0,
        model=model,
        verbose=1 if verbose == "auto" else verbose,
        epochs=schedule.count,
        steps=schedule.length,
    )
    result.adapter, result.schedule, result.checkpoint = adapter, schedule, checkpoint
    result.step = result.saved_step = result.counted_step = step
    model.history.epoch = []
    return result


class _OneRun:
    """Shows the callbacks one run, however many stretches it has. It follows the steps, and writes checkpoints."""

    model: Any
    params: dict[str, Any]
    callbacks: list[Any]
    adapter: TrainingAdapter
    schedule: Epochs
    checkpoint: Checkpoint | None
    step: int
    saved_step: int
    counted_step: int
    earlier: Counts  # of the steps before this call of `fit`
    begun = ended = False
    _unaveraged: list[np.ndarray] | None = None

    @property
    def _keras(self) -> Any:
        return super()

    def enter(self, stretch: Stretch) -> None:
        self._stretch = stretch
        self._keras.set_params({**self.params, "steps": stretch.length})

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.begun:
            self.begun = True
            self._keras.on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch_start = self.step
        if self.schedule.begins_at(self.step):
            self._keras.on_epoch_begin(epoch, logs)
            return
        # The epoch began before the checkpoint, so a callback that scales the rate has done so already.
        rate = self.model.optimizer.learning_rate
        before = rate.numpy() if hasattr(rate, "assign") else None
        self._keras.on_epoch_begin(epoch, logs)
        if before is not None:
            rate.assign(before)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        batch = min(batch, self._stretch.length - 1)  # Keras counts a last, short execution as a whole one
        self.step = self._epoch_start + batch + 1
        self._keras.on_train_batch_end(batch, logs)
        every = self.checkpoint and self.checkpoint.every
        if every and self.step - self.saved_step >= every and batch + 1 < self._stretch.length:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._count()
        if any(getattr(callback, "swap_on_epoch", False) for callback in self.callbacks):
            self._save()  # before `SwapEMAWeights` exchanges the weights and their averages
        self._keras.on_epoch_end(epoch, logs)
        self._save()
        self.ended = self.step >= self.schedule.end or self.model.stop_training
        pauses = not self.ended and epoch + 1 == self._stretch.epoch + self._stretch.epochs
        if pauses and getattr(getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer), "use_ema", False):
            self._unaveraged = [weight.numpy() for weight in self.model.trainable_weights]

    def on_train_end(self, logs: Any = None) -> None:
        if self.ended:
            self._keras.on_train_end(logs)
        elif self._unaveraged is not None:  # Keras ends each call by putting the averages in the weights' place
            for weight, value in zip(self.model.trainable_weights, self._unaveraged, strict=True):
                weight.assign(value)
            self._unaveraged = None

    def _count(self) -> None:
        self.adapter.consumed(self.counted_step, self.step)
        self.counted_step = self.step

    def _save(self) -> None:
        if self.checkpoint and self.step > self.saved_step:
            self._count()
            (counts := self.earlier.copy()).update(self.adapter.counts)
            self.checkpoint.save(self.model, {**self.adapter.pipe.state(self.step), "counts": counts})
            self.saved_step = self.step

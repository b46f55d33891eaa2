"""Training a model plugin with Keras."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

from feedline.adapters.checkpoint import Checkpoint, counts_in
from feedline.adapters.epochs import Epochs
from feedline.adapters.job import Job
from feedline.adapters.keras.devices import on_devices
from feedline.adapters.keras.evaluator import Evaluator
from feedline.adapters.keras.fitting import require_fitting_outputs
from feedline.adapters.keras.objects import build_callbacks, build_optimizer
from feedline.adapters.keras.plugin_model import ModelWithLoss, load_weights
from feedline.adapters.runs.best import Best
from feedline.adapters.runs.folder import WEIGHTS, save_run, stored_config, weights_of
from feedline.adapters.runs.validation import evaluation_pipeline
from feedline.base.cache import whole_file
from feedline.errors import ConfigError, DataError, unknown
from feedline.keras import fit

_BAR, _NO_BAR = 44, 26  # the columns that Keras takes before the figures
_NO_VALIDATION = "needs validation data, and there is none. Set `data.split=train` or `train.validation_files`."


def train_keras(job: Job) -> dict[str, Any]:
    """Writes the checkpoint and the weights, and returns the metrics."""
    with on_devices([*job.devices], job.pipe.settings.batch_size):
        return _trained(job)


def _trained(job: Job) -> dict[str, Any]:
    options, callbacks = job.options, build_callbacks(job.options, job.folder)
    monitors = _monitors(job, callbacks)
    model, best = _compiled_model(job), Best(job.folder, options.monitor, options.monitor_mode)
    evaluator = None if job.validation is None else Evaluator(model, job.model, job.validation, options.metrics)
    log = _EpochLog(job.folder / "epochs.json")
    fit(
        model,
        job.pipe,
        options.epochs,
        steps=options.steps,
        inputs={name: name for name in model.feature_names},
        checkpoint_dir=job.folder,
        checkpoint_every=options.checkpoint_every,
        accept_changes=options.accept_changes,
        callbacks=[
            _Start(job, callbacks),
            _Validation(evaluator, callbacks, monitors, best),
            *callbacks,
            log,
            _ShortLine(monitors),
        ],
        verbose=1 if sys.stdout.isatty() else 2,
    )
    with whole_file(job.folder / WEIGHTS) as partial:
        model.network.save_weights(partial)
    counts = counts_in(Checkpoint(job.folder).state() or {}, job.pipe)
    return {**log.metrics, "counts": dict(counts), **({"best": best.found} if best.found else {})}


def rehearse_keras(job: Job) -> None:
    """All of `train_keras` but its steps. Only a pass over the validation data tells the names of its figures."""
    monitors, model = _monitors(job, build_callbacks(job.options, job.folder)), _compiled_model(job)
    if job.validation is not None:
        evaluator = Evaluator(model, job.model, job.validation, job.options.metrics)
        if monitors.keys() - {"loss", "val_loss"}:
            _require_figures(monitors, ["loss", *(f"val_{name}" for name in evaluator())])


def step_keras(job: Job) -> dict[str, float]:
    """One training step, and one scored step on the validation data, or else on the training data."""
    monitors, model = _monitors(job, build_callbacks(job.options, job.folder)), _compiled_model(job)
    loss = fit(model, job.pipe, steps=1, inputs={name: name for name in model.feature_names}, verbose=0).history[
        "loss"
    ][0]
    held_out = job.validation or evaluation_pipeline(job.pipe)
    figures = Evaluator(model, job.model, held_out, job.options.metrics)(steps=1)
    figures = {"loss": loss, **{f"val_{name}": value for name, value in figures.items()}}
    _require_figures(monitors, figures)
    return figures


def _require_figures(monitors: dict[str, str], figures: Collection[str]) -> None:
    for name, key in monitors.items():
        if name not in figures:
            raise ConfigError(unknown("figure", name, figures), key)


def _monitors(job: Job, callbacks: list[Any]) -> dict[str, str]:
    """The figures that must be among an epoch's, each with the key that names it."""
    keys = [key for key, node in (job.options.callbacks or {}).items() if node is not None]
    monitors = {
        callback.monitor: f"train.callbacks.{key}.monitor"
        for key, callback in zip(keys, callbacks, strict=True)
        if hasattr(callback, "monitor") and getattr(callback, "save_best_only", True)
    } | ({job.options.monitor: "train.monitor"} if job.options.monitor else {})
    for name, key in monitors.items():
        if name != "loss" and not name.startswith("val_"):
            raise ConfigError(f"must be `loss`, or a figure of the validation. Did you mean 'val_{name}'?", key)
        if job.validation is None and name.startswith("val_"):
            raise ConfigError(f"{name!r} {_NO_VALIDATION}", key)
    if job.validation is None and any(node is not None for node in (job.options.metrics or {}).values()):
        raise ConfigError(_NO_VALIDATION, "train.metrics")
    return monitors


def _compiled_model(job: Job) -> ModelWithLoss:
    options, pipe, state = job.options, job.pipe, Checkpoint(job.folder).state()
    resumed = pipe.resume(state, accept_changes=options.accept_changes) if state else pipe
    optimizer = build_optimizer(options, Epochs(resumed, pipe.steps_per_epoch, options.epochs, options.steps).end)
    keras.utils.set_random_seed(pipe.settings.seed % 2**32)
    with _computing_in(options.mixed_precision):
        model = ModelWithLoss(job.model, pipe)
        require_fitting_outputs(job.model, model.network, pipe)
        model.compile(optimizer, **({} if options.jit_compile is None else {"jit_compile": options.jit_compile}))
    if options.initial_weights is not None and state is None:
        path = Path(options.initial_weights).expanduser()
        try:
            load_weights(model.network, weights_of(path) if path.is_dir() else path, options.skip_mismatch)
        except DataError as error:
            remedy = " `train.skip_mismatch=true` loads those that fit." * (path.exists() and not options.skip_mismatch)
            raise ConfigError(f"{error}{remedy}", "train.initial_weights") from None
    return model


@contextmanager
def _computing_in(dtype: str | None) -> Iterator[None]:
    """Layers take Keras's global policy when they are made. It must not outlast one job of a sweep."""
    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy(f"mixed_{dtype}" if dtype else before)
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


class _Start(keras.callbacks.Callback):
    """Runs once the checkpoint has been accepted and restored, which brings back its learning rate too."""

    def __init__(self, job: Job, callbacks: list[Any]) -> None:
        super().__init__()
        self._job = job
        self._lowers_rate = any(isinstance(each, keras.callbacks.ReduceLROnPlateau) for each in callbacks)

    def on_train_begin(self, logs: Any = None) -> None:
        job, options = self._job, self._job.options
        before = (stored_config(job.folder) or {}).get("train", {}).get("learning_rate", type(options).learning_rate)
        if options.schedule is None and not (self._lowers_rate and before == options.learning_rate):
            self.model.optimizer.learning_rate = options.learning_rate
        save_run(job)


class _Validation(keras.callbacks.Callback):
    """Keras's own validation would run the network a second time for the metrics. The other callbacks are told of this
    one in the same way, so that `SwapEMAWeights` has the averages scored and kept."""

    def __init__(self, evaluator: Evaluator | None, others: list[Any], monitors: dict[str, str], best: Best) -> None:
        super().__init__()
        self._evaluator, self._others, self._monitors, self._best = evaluator, others, monitors, best

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for callback in self._others:
            callback.on_test_begin()
        network = self.model.network  # on JAX, this also brings its variables up to date
        figures = self._evaluator() if self._evaluator else {}
        logs.update({f"val_{name}": value for name, value in figures.items()})
        _require_figures(self._monitors, logs)
        self._best.offer(network, epoch, logs)
        for callback in self._others:
            callback.on_test_end(figures)


class _ShortLine(keras.callbacks.ProgbarLogger):
    """Keras's progress, with as many figures as fit the terminal. The loss and the main score come first."""

    def __init__(self, monitors: Collection[str]) -> None:
        super().__init__(**({"count_mode": "steps"} if keras.__version__.startswith("2.") else {}))
        self._first = ["loss", *monitors]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        room = shutil.get_terminal_size().columns - (_BAR if sys.stdout.isatty() else _NO_BAR)
        shown: dict[str, Any] = {}
        score = [name for name in logs if name.startswith("val_") and name != "val_loss"][:1]
        for name in dict.fromkeys(name for name in (*self._first, *score, "val_loss", *logs) if name in logs):
            if (room := room - len(f" - {name}: 10.0000")) < 0 and shown:
                break
            shown[name] = logs[name]
        super().on_epoch_end(epoch, shown)


class _EpochLog(keras.callbacks.Callback):
    """Keeps each epoch's metrics on disk, so that a resumed run still has the earlier ones."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.metrics: dict[str, list[float | None]] = json.loads(path.read_text()) if path.exists() else {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name, value in logs.items():
            earlier = [*self.metrics.get(name, []), *[None] * epoch]  # a resumed run may have gained a metric
            self.metrics[name] = [*earlier[:epoch], float(value)]
        with whole_file(self._path) as partial:
            partial.write_text(json.dumps(self.metrics))

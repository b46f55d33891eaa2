"""Training a model plugin as a `tf.estimator.Estimator`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from feedline.adapters.checkpoint import counts_in
from feedline.adapters.epochs import Epochs
from feedline.adapters.job import Job, TrainOptions
from feedline.adapters.keras.plugin_model import build_network, penalty, weights_in
from feedline.adapters.runs.folder import METRICS, save_run
from feedline.base.cache import whole_file
from feedline.base.graph_mode import as_in_tf2, saved_step
from feedline.base.terminal import Bar, progress
from feedline.engine.run.counts import Counts, bookkeeping
from feedline.errors import ConfigError
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Tensors

_STATE = "data_state.json"
_ITS_OPTIONS = (
    "epochs",
    "steps",
    "learning_rate",
    "jit_compile",
    "validation_files",
    "checkpoint_every",
    "resume",
    "accept_changes",
)


def require_estimator(options: TrainOptions) -> None:
    for name, value in asdict(options).items():
        if name not in _ITS_OPTIONS and value != getattr(TrainOptions, name):
            raise ConfigError("needs `trainer=keras`. An Estimator trains with Adam at one rate.", f"train.{name}")
    if not hasattr(tf, "estimator"):
        raise ConfigError(
            f"Estimators ended with TensorFlow 2.15, and this is {tf.__version__}. Under Python 3.11, install "
            "Feedline with its extra `estimator` (tensorflow 2.15.1); in a checkout, use `tools/run --estimator`.",
            "trainer",
        )


def train_estimator(job: Job) -> dict[str, Any]:
    """Leaves the Estimator's checkpoints in the run folder, and returns the metrics."""
    options, step = job.options, saved_step(str(job.folder))
    pipe, counts = _resumed(job, step)
    config = tf.estimator.RunConfig(
        str(job.folder), tf_random_seed=pipe.settings.seed, save_checkpoints_steps=options.checkpoint_every
    )
    watcher = _Watcher(job, pipe, step, counts)
    estimator = tf.estimator.Estimator(
        lambda features, labels, mode: _spec(job, watcher, features, labels, mode), config=config
    )
    schedule = Epochs(pipe, pipe.steps_per_epoch, options.epochs, options.steps)
    earlier = json.loads(path.read_text()) if (path := job.folder / METRICS).exists() else {}
    metrics: dict[str, list[float]] = {name: each for name, each in earlier.items() if isinstance(each, list)}
    while step < schedule.end:
        epoch, length = schedule.at(step)
        with progress(f"Epoch {epoch + 1}", length) as watcher.bar:
            estimator.train(pipe.input_fn, steps=length, hooks=[watcher], saving_listeners=[watcher])
        watcher.after_save(None, step := step + length)
        logs = {"loss": sum(watcher.losses[-length:]) / length}
        if job.validation is not None:
            logs["val_loss"] = float(estimator.evaluate(job.validation.input_fn)["row_loss"])
        print(f"Epoch {epoch + 1}: " + " - ".join(f"{name}: {value:.4f}" for name, value in logs.items()))
        for name, value in logs.items():
            metrics[name] = [*metrics.get(name, [])[:epoch], value]
    print(f"Input: {watcher.counts}")
    return {**metrics, "counts": dict(watcher.counts)}


def _resumed(job: Job, step: int) -> tuple[Pipeline, Counts]:
    """The pipeline at the position that belongs to a restored step, and the counts up to there.

    An Estimator's checkpoint holds only the step, so a file beside it notes a step's place in the data, how many rows
    each later step takes, and the counts.
    """
    pipe, path, state = job.pipe, job.folder / _STATE, {}
    if step and path.exists():
        state = json.loads(path.read_text())
        position = state["position"] + (step - state["step"]) * state["rows_per_step"]
        if "counts" in state:  # the Estimator saves a step before the watcher has seen it
            state["counts"]["rows"] += (position - state["position"]) // pipe.settings.shard.count
        state |= {"step": step, "position": position}
        pipe = pipe.resume(state, accept_changes=job.options.accept_changes)
    save_run(job)
    return pipe, counts_in(state, pipe)


class _Watcher(tf.compat.v1.train.SessionRunHook, tf.compat.v1.train.CheckpointSaverListener):
    """Collects each step's loss and counts, and notes the state beside each checkpoint."""

    bar: Bar
    fetches: tuple[tf.Tensor, Tensors]

    def __init__(self, job: Job, pipe: Pipeline, step: int, counts: Counts) -> None:
        self._path, self._pipe, self._first_step, self.counts = job.folder / _STATE, pipe, step, counts
        self.losses: list[float] = []
        self.after_save(None, step)

    def after_save(self, session: Any, global_step_value: int) -> None:
        state = self._pipe.state(self._first_step + len(self.losses))
        with whole_file(self._path) as partial:
            rest = {"rows_per_step": self._pipe.settings.global_batch, "counts": {"rows": 0, **self.counts}}
            partial.write_text(json.dumps(state | rest))

    def end(self, session: Any, global_step_value: int | None = None) -> None:
        """Hooks and listeners both have this method, with different arguments."""

    def before_run(self, run_context: Any) -> Any:
        return tf.compat.v1.train.SessionRunArgs(self.fetches)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        loss, features = run_values.results
        self.losses.append(float(loss))
        self.counts.add(features)
        self.bar.advance()


def _spec(job: Job, watcher: _Watcher, features: Tensors, labels: Tensors, mode: str) -> Any:
    training = mode == tf.estimator.ModeKeys.TRAIN
    pipe = job.pipe if training or job.validation is None else job.validation
    features, labels = pipe.finish(features, labels)
    network = build_network(job.model, job.pipe)
    predictions = network({name: features[name] for name in network.input}, training=training)
    losses = as_in_tf2(job.model.loss, labels, predictions) * weights_in(labels) + penalty(network)
    weights = tf.cast(features["record"] >= 0, tf.float32)
    loss, v1 = tf.reduce_mean(losses * weights), tf.compat.v1
    if not training:
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, eval_metric_ops={"row_loss": v1.metrics.mean(losses, weights)}
        )
    watcher.fetches = loss, bookkeeping(features)
    descend = v1.train.AdamOptimizer(job.options.learning_rate).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=descend)

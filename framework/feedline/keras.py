"""Training and evaluating Keras models on a pipeline."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import keras
import tensorflow as tf

from feedline.adapters.checkpoint import Checkpoint, counts_in
from feedline.adapters.epochs import Epochs
from feedline.adapters.for_jax import for_jax
from feedline.adapters.keras.adapter import EvaluationAdapter, TrainingAdapter
from feedline.adapters.keras.callbacks import run_callbacks
from feedline.adapters.keras.export import predictor, write_saved_model
from feedline.adapters.keras.mesh import sharded_already
from feedline.engine.run.faults import raising_faults
from feedline.errors import ConfigError
from feedline.pipeline import Pipeline

__all__ = ["evaluate", "export", "fit", "in_tensorflow"]


def fit(
    model: keras.Model,
    pipe: Pipeline,
    epochs: int = 1,
    validation: Pipeline | None = None,
    *,
    steps: int | None = None,
    inputs: Any = None,
    outputs: Any = None,
    then: Callable[[tf.data.Dataset], tf.data.Dataset] | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_every: int | None = None,
    accept_changes: bool = False,
    **options: Any,
) -> keras.callbacks.History:
    """`model.fit`, with the keys that the model names, the step count, and no filler rows.

    `steps` ends the run at that step, in place of `epochs`. `inputs` and `outputs` name the features and labels
    to hand over, where the model's own names do not. `then` changes the datasets of (features, labels) before that,
    and must keep one batch for each step. With `checkpoint_dir`, a checkpoint is written after each epoch and every
    `checkpoint_every` steps, and a run that finds one there goes on at the exact next batch; `accept_changes` is that
    of `Pipeline.resume`. Other arguments go to `model.fit`. The result's `counts` says what was skipped, clipped and
    padded.
    """
    if not pipe.settings.training:
        raise ConfigError("must be `train` for the pipeline to fit on. Pass this one as `validation`.", "mode")
    per_epoch = options.pop("steps_per_epoch", None) or pipe.steps_per_epoch
    first = options.pop("initial_epoch", 0) * per_epoch
    checkpoint = None if checkpoint_dir is None else Checkpoint(checkpoint_dir, checkpoint_every)
    state = (checkpoint and checkpoint.state()) or {}
    if checkpoint and state:
        pipe, first = pipe.resume(state, accept_changes=accept_changes), state["step"]
        checkpoint.restore(model)
    adapter, schedule = TrainingAdapter(model, pipe, inputs, outputs, then), Epochs(pipe, per_epoch, epochs, steps)
    verbose = options.setdefault("verbose", "auto")
    callbacks = run_callbacks(model, options.pop("callbacks", None), verbose, adapter, schedule, first, checkpoint)
    callbacks.earlier = counts_in(state, pipe)
    with ExitStack() as stack:
        stack.enter_context(raising_faults())
        stack.enter_context(sharded_already())
        stack.enter_context(adapter.installed())
        if validation is not None:
            held_out = EvaluationAdapter(model, validation, inputs, outputs, then)
            stack.enter_context(held_out.installed())
            options = {"validation_data": held_out.dataset(), **options}
        for stretch in schedule.stretches(first, adapter.steps_per_execution):
            callbacks.enter(stretch)
            model.fit(
                adapter.dataset(stretch.step, stretch.epochs * stretch.length),
                initial_epoch=stretch.epoch,
                epochs=stretch.epoch + stretch.epochs,
                steps_per_epoch=stretch.length,
                callbacks=callbacks,
                **{"shuffle": False, **options},
            )
            if callbacks.ended:
                break
    if first >= schedule.end and checkpoint:  # the checkpoint holds the weights as they were before their averaging
        model.optimizer.finalize_variable_values(model.trainable_weights)
    model.history.counts = adapter.counts
    if verbose:
        print(f"Input: {adapter.counts}")
    return model.history


def evaluate(
    model: keras.Model,
    pipe: Pipeline,
    *,
    inputs: Any = None,
    outputs: Any = None,
    then: Callable[[tf.data.Dataset], tf.data.Dataset] | None = None,
    **options: Any,
) -> Any:
    """`model.evaluate` on all rows, without fillers, as a dict of metrics. The arguments are those of `fit`."""
    adapter = EvaluationAdapter(model, pipe, inputs, outputs, then)
    with raising_faults(), sharded_already(), adapter.installed():
        return model.evaluate(adapter.dataset(), **{"return_dict": True, **options})


def export(
    model: keras.Model, pipe: Pipeline, path: str | os.PathLike[str], *, inputs: Any = None, outputs: Any = None
) -> None:
    """Write a SavedModel that runs without Feedline. Its `serving_default` takes `images`, a vector of encoded files.

    It preprocesses them as evaluation does, and gives decoded results in source pixels. `inputs` and `outputs` are
    those of `fit`; a dict of outputs keeps its own names.
    """
    write_saved_model(predictor(model, pipe, inputs, outputs), pipe, path)


def in_tensorflow(function: Callable[..., Any], *tensors: Any) -> Any:
    """For a layer that is written in TensorFlow's ops: `function(*tensors)`, on Keras's JAX backend too.

    There the layer also needs a `compute_output_shape`.
    """
    return (for_jax(function) if keras.backend.backend() == "jax" else function)(*tensors)

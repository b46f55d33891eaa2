"""One pipeline feeding one Keras model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from feedline.adapters.keras import mesh
from feedline.adapters.keras.fitting import CompiledOutputs
from feedline.adapters.keras.keys import Keys
from feedline.base.processes import place_in_job
from feedline.base.tensors import specs_of, zeros_of
from feedline.engine.run.counts import COUNT, Counts
from feedline.errors import ConfigError
from feedline.pipeline import Pipeline, on_host, plan_of
from feedline.plugin.kinds import Tensors

Dataset: TypeAlias = tf.data.Dataset
Then: TypeAlias = Callable[[Dataset], Dataset] | None


class _Adapter:
    def __init__(self, model: Any, pipe: Pipeline, inputs: Any = None, outputs: Any = None, then: Then = None) -> None:
        self._on_tensorflow = hasattr(model, "distribute_strategy")
        self._distributed = self._on_tensorflow and model.distribute_strategy is not tf.distribute.get_strategy()
        # Strategies and other backends move batches to the device themselves.
        if self._distributed or tf.distribute.has_strategy() or not self._on_tensorflow:
            pipe = on_host(pipe)
        self._mesh: Any = None if self._on_tensorflow else mesh.distribution()
        self._processes = place_in_job().processes if self._mesh else 1
        if (
            self._mesh
            and self._processes > 1
            and pipe.settings.shard.count != min(self._processes, self._mesh.num_model_replicas)
        ):
            raise ConfigError("must be the number of processes that Keras gives rows of their own.", "shard.count")
        self._keras_3 = isinstance(model, keras.Model) and not keras.__version__.startswith("2.")
        self.pipe, self._model, self._then = pipe, model, then or (lambda batches: batches)
        self._specs = pipe.finished_specs[0] if then is None else _specs_after(then, pipe)
        self._keys = Keys.of(model, self._specs, inputs, outputs)
        self.steps_per_execution = int((model.get_compile_config() or {}).get("steps_per_execution") or 1)


class TrainingAdapter(_Adapter):
    """Keras gives a callback no sight of the batch. So the dataset notes each step's counts in a table, with stock ops,
    and `consumed` adds up those of the steps that were really taken."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.pipe.settings.finish == "device" and not self._on_tensorflow:
            raise ConfigError("`device` needs Keras's TensorFlow backend. Set `finish=host`.", "finish")
        if self._mesh and self.pipe.settings.global_batch % self._mesh.num_model_replicas:
            raise ConfigError(f"must divide among the {self._mesh.num_model_replicas} devices.", "batch_size")
        self.counts, self._outputs = Counts(), CompiledOutputs(self._model, self._keys.outputs, self.pipe)
        self._counted = [name for name in self.pipe.element_spec[0] if name.startswith(COUNT)]
        with tf.device("CPU:0"):
            self._noted = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, [0] * (1 + len(self._counted)))

    def dataset(self, first: int, count: int) -> Dataset:
        settings = self.pipe.settings

        def note(step: tf.Tensor, batch: Any) -> Any:
            features = batch[0]
            counts = [features["record"] >= 0, *(features[name] for name in self._counted)]
            self._noted.insert(step, tf.stack([tf.reduce_sum(tf.cast(each, tf.int64)) for each in counts]))
            return _repeating_a_real_row(batch) if settings.on_bad_record == "skip" else batch

        def hand_over(*batch: Tensors) -> Any:
            if settings.finish == "host" or not self.pipe.targets:  # else a target may still change the ids
                self._outputs.check(batch[1])
            if settings.finish == "host":
                return self._select(*batch)
            return tuple({k: v for k, v in side.items() if v.dtype != tf.string} for side in batch)

        def steps(batches: Dataset) -> Dataset:
            return self._then(batches.take(count).enumerate(first).map(_plain(note))).map(_plain(hand_over))

        return self.pipe.dataset(first, then=steps)

    def consumed(self, first: int, end: int) -> None:
        steps = np.arange(first, end, dtype=np.int64)
        names = ["rows", *(name.removeprefix(COUNT) for name in self._counted)]
        for name, total in zip(names, self._noted.lookup(steps).numpy().sum(0), strict=True):
            self.counts[name] += int(total)
        self._noted.remove(steps)

    def installed(self) -> AbstractContextManager[None]:
        """With `finish=device`, the model's `train_step` finishes each batch first."""
        if self.pipe.settings.finish == "host":
            return nullcontext()
        inner = self._model.train_step
        if self._distributed and self._keras_3:
            self._build()
        step = _plain(lambda batch: inner(self._select(*self.pipe.finish(*batch))))
        return _replacing(self._model, train_step=step, train_function=None)

    def _select(self, features: Tensors, labels: Tensors) -> tuple[Any, ...]:
        return self._keys.select(features, labels, weighted=self.pipe.settings.on_bad_record == "skip")

    def _build(self) -> None:
        """Under a strategy, Keras 3 builds whatever is unbuilt from the dataset's first batch, which is unfinished."""
        model = self._model
        x, y, weight = keras.utils.unpack_x_y_sample_weight(self._select(*zeros_of(self._specs)))
        with model.distribute_strategy.scope():
            predictions = model(x)
            model.compute_loss(x, y, predictions, weight)
            model.compute_metrics(x, y, predictions, weight)
            model.reset_metrics()
            if model.optimizer is not None and not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)


class EvaluationAdapter(_Adapter):
    """Filler rows are taken out, which leaves short batches. Weights could not do that: their right shape depends on
    the loss, and many losses and metrics ignore them."""

    def __init__(self, model: Any, pipe: Pipeline, *arguments: Any) -> None:
        if pipe.settings.training:
            raise ConfigError("must be `eval` for a pipeline to evaluate on.", "mode")
        super().__init__(model, pipe, *arguments)
        strategy = getattr(model, "distribute_strategy", None)
        if self._processes == 1 and not (self._distributed and getattr(strategy, "cluster_resolver", None)):
            # Nothing would join the figures of the shards, so each process takes all rows.
            pipe = self.pipe = self.pipe.shard(0, 1) if pipe.settings.shard.count > 1 else self.pipe
        skips, spare = pipe.settings.on_bad_record == "skip", pipe.steps_per_epoch * pipe.settings.global_batch
        self._has_fillers = skips or spare > pipe.rows
        self._may_be_empty = skips or pipe.settings.shard.count > 1 or plan_of(pipe).bucketed

    def dataset(self) -> Dataset:
        if self._processes == 1:
            return self._real_rows(self.pipe)
        # Whole steps are divided among the processes. Each process gets all of a step that has fillers.
        settings, size = self.pipe.settings, self.pipe.settings.batch_size
        regular = size > 1 and settings.on_bad_record == "error" and not plan_of(self.pipe).bucketed
        steps = self.pipe.rows // settings.global_batch if regular else 0

        def of_another_size(*batch: Any) -> Dataset:
            rows = Dataset.from_tensor_slices(batch)
            return rows.batch(tf.where(rows.cardinality() == size, np.int64(1), rows.cardinality()))

        rest = self._real_rows(self.pipe.shard(0, 1, settings.global_batch), steps).flat_map(_plain(of_another_size))
        return self._real_rows(self.pipe).take(steps).concatenate(rest)

    def _real_rows(self, pipe: Pipeline, first: int | None = None) -> Dataset:
        def hand_over(*batch: Tensors) -> Any:
            features, labels = pipe.finish(*batch)
            selected = self._keys.select(features, labels, weighted=True)
            if not self._has_fillers:
                return selected
            real = tf.where(features["record"] >= 0)[:, 0]
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, real), selected)

        def steps(batches: Dataset) -> Dataset:
            if self._may_be_empty:
                batches = batches.filter(_plain(lambda features, _: tf.reduce_any(features["record"] >= 0)))
            batches = self._then(batches).map(_plain(hand_over))
            return batches.flat_map(_plain(even_first)) if self._has_fillers and self._distributed else batches

        def even_first(*batch: Any) -> Dataset:
            """Keras 3 averages its first batch over the replicas, which must then have equal shares of it."""
            rows = Dataset.from_tensor_slices(batch)
            replicas = self._model.distribute_strategy.num_replicas_in_sync
            return rows.batch(tf.maximum(rows.cardinality() // replicas, 1) * replicas)

        return pipe.dataset(first, then=steps)

    def installed(self) -> AbstractContextManager[None]:
        """A `test_function` that is traced for each batch size. Keras's own would leave the size open after the second,
        and then take a short batch for a whole one in the loss of each output."""
        model = self._model
        if self._mesh:
            return _replacing(model, evaluate=functools.partial(self._evaluate_on_mesh, model.evaluate))
        if not (self._has_fillers and self._on_tensorflow and self._keras_3) or model.run_eagerly:
            return nullcontext()
        strategy = model.distribute_strategy
        step = tf.function(lambda batch: model.test_step(batch), jit_compile=bool(model.jit_compile))

        @tf.function(autograph=False)
        def run(batch: Any) -> Any:
            logs = []
            # A short batch leaves some replicas without rows, whose mean would be NaN.
            on_replica = _plain(lambda share: logs.append(step(share)) if tf.nest.flatten(share)[0].shape[0] else None)
            strategy.run(on_replica, (batch,))
            return logs[0]

        def test_function(batches: Any) -> Any:
            logs = run(next(batches))
            for _, batch in zip(range(self.steps_per_execution - 1), batches, strict=False):
                logs = run(batch)
            return logs

        return _replacing(model, test_function=test_function)

    def _evaluate_on_mesh(self, evaluate: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        size, replicas = self.pipe.settings.batch_size, self._mesh.num_model_replicas
        with mesh.dividing_only(lambda rows: rows % replicas == 0 if self._processes == 1 else rows == size > 1):
            return evaluate(*arguments, **options)


def _specs_after(then: Callable[[Dataset], Dataset], pipe: Pipeline) -> Any:
    specs = getattr(then(Dataset.from_generator(tuple, output_signature=pipe.element_spec)), "element_spec", None)
    if not (isinstance(specs, tuple) and [type(side) for side in specs] == [dict, dict] and "record" in specs[0]):
        raise ConfigError("must return a dataset of (features, labels): two dicts, with `record` in the first.", "then")
    return specs_of(tf.function(pipe.finish, autograph=False).get_concrete_function(*specs).structured_outputs)


def _repeating_a_real_row(batch: Any) -> Any:
    """The batch with each filler replaced by a copy of a real row.

    Training gets a filler only where both a bad record and its substitutes failed.
    """
    real = batch[0]["record"] >= 0
    rows = tf.where(real, tf.range(real.shape[0]), tf.argmax(real, output_type=tf.int32))
    return tf.cond(
        tf.reduce_all(real), lambda: batch, lambda: tf.nest.map_structure(lambda x: tf.gather(x, rows), batch)
    )


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.autograph.experimental.do_not_convert(function)


@contextmanager
def _replacing(model: Any, **attributes: Any) -> Iterator[None]:
    """Replace some of a model's methods for a while. They go into its `vars`, so that Keras does not track them."""
    own = {name: vars(model)[name] for name in attributes if name in vars(model)}
    vars(model).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(model)[name]
        vars(model).update(own)

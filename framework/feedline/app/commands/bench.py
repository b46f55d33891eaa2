"""`feedline bench`."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from pydantic import PositiveFloat, PositiveInt

from feedline.adapters.keras.plugin_model import ModelWithLoss
from feedline.app.diagnostics.profiling import decode_limit, stages
from feedline.app.hydra_app import command_options, run
from feedline.base.terminal import print_table, progress
from feedline.errors import under_key
from feedline.pipeline import Pipeline
from feedline.plugin.build import build_plugin
from feedline.plugin.kinds import Model

_LIMIT = "limit"


@dataclass(frozen=True)
class BenchOptions:
    seconds: PositiveFloat = 1.5
    """How long each measurement runs."""
    rounds: PositiveInt = 3
    """How often all measurements are taken in turn. Their medians are reported."""
    stages: bool = True
    """Measure each stage as well as the whole."""
    rate: PositiveFloat = 1000
    """The examples per second to work out the number of cores for."""
    model: bool = False
    """Also train the config's model, and report the share of each step spent waiting for input."""


class Cost(NamedTuple):
    rate: float  # examples per second
    cpu: float  # milliseconds per example, over all threads


def main(arguments: list[str]) -> int:
    return run("bench", arguments, bench)


def bench(config: dict[str, Any]) -> None:
    options = command_options(BenchOptions, config, "bench")
    pipe = Pipeline(config)
    next(iter(pipe.dataset()))  # a fault in the data should be named, not timed
    datasets = stages(pipe) if options.stages else {"all": pipe.dataset()}
    if pipe.settings.on_bad_record == "error" and (plain := decode_limit(pipe)) is not None:
        datasets[_LIMIT] = plain
    costs = _costs(datasets, pipe.settings.batch_size, options)
    limit, whole = costs.pop(_LIMIT, None), list(costs.values())[-1]
    print(f"Batches land on {pipe.device or 'the host (CPU)'}. Threads: {pipe.settings.thread_count}.")
    print(f"{whole.rate:.0f} examples/s, {whole.cpu:.2f} ms of CPU each.")
    if limit:
        print(f"Decode-only limit: {limit.rate:.0f} examples/s, {limit.cpu:.2f} ms. ", end="")
        print(f"This pipeline costs {whole.cpu / limit.cpu:.2f} times that.")
    print(f"{options.rate:g} examples/s need about {options.rate * whole.cpu / 1000:.1f} cores like these.")
    if options.stages:
        totals = [0.0, *(cost.cpu for cost in costs.values())]
        own = {name: max(after - before, 0) for name, before, after in zip(costs, totals, totals[1:], strict=False)}
        shares = [(name, f"{cpu:.2f}", f"{cpu / sum(own.values()):.0%}") for name, cpu in own.items()]
        print_table(["stage", "CPU ms per example", "share"], shares)
        slowest = max(own, key=own.__getitem__)
        print(f"Bottleneck: {slowest}. {_advice(slowest, pipe)}")
    if options.model:
        print(
            f"With the model, {_waiting_share(pipe, options.seconds * options.rounds):.0%} of each step is input wait."
        )


def _costs(datasets: dict[str, tf.data.Dataset], batch_size: int, options: BenchOptions) -> dict[str, Cost]:
    taken: dict[str, list[Cost]] = {name: [] for name in datasets}
    with progress("Measuring", options.rounds * len(datasets)) as bar:
        for _ in range(options.rounds):
            for name, dataset in datasets.items():
                taken[name].append(_cost(dataset, batch_size, options.seconds))
                bar.advance()
    return {name: Cost(*map(statistics.median, zip(*costs, strict=True))) for name, costs in taken.items()}


def _cost(dataset: tf.data.Dataset, batch_size: int, seconds: float) -> Cost:
    batches = iter(dataset.repeat())

    def drain(seconds: float) -> Cost:
        wall, cpu, count = time.perf_counter(), time.process_time(), 0
        while not count or time.perf_counter() - wall < seconds:
            next(batches)
            count += batch_size
        return Cost(count / (time.perf_counter() - wall), (time.process_time() - cpu) / count * 1000)

    next(batches)
    drain(seconds / 3)  # empties the buffers that filled during start-up
    return drain(seconds)


def _advice(stage: str, pipe: Pipeline) -> str:
    settings = pipe.settings
    if stage in ("decode", "warp") and settings.renderer == "graph":
        return "`renderer=opencv` is faster, unless the data service must run the pipeline."
    if stage == "decode" and settings.pixels.cache_gb:
        return "Raise `pixels.cache_gb` until all images fit, or store smaller images."
    return {
        "read": "On storage that seeks slowly, try `data.read=stream`.",
        "parse": "Leave out the parts of the format that the model does not use.",
        "augment": "Try the steps one at a time with `~augment.NAME` to find the costly one.",
        "decode": "`pixels.cache_gb=N` keeps decoded images for later epochs, and `pixels.cache=disk` for later runs.",
        "warp": "A smaller `image_size` helps most, then fewer steps that need real pixels, such as blur.",
        "targets and batch": "Smaller padded sizes help: try `padding=fit`.",
        "finish": "`finish=device` moves it into the train step.",
    }[stage]


def _waiting_share(pipe: Pipeline, seconds: float) -> float:
    with under_key("model"):
        plugin = build_plugin(Model, pipe.config.get("model") or {})
    model = ModelWithLoss(plugin, pipe)
    optimizer = keras.optimizers.Adam()

    @tf.function(autograph=False)
    def step(features: Any, labels: Any) -> tf.Tensor:
        features, labels = pipe.finish(features, labels)
        with tf.GradientTape() as tape:
            predictions = model({name: features[name] for name in model.feature_names}, training=True)
            loss = model.compute_loss(None, labels, predictions)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    batches = iter(pipe.dataset(then=lambda dataset: dataset.repeat()))
    for _ in range(16):  # compiles, and uses up the batches that were made meanwhile
        step(*next(batches)).numpy()
    waited, start = 0.0, time.perf_counter()
    while (asked := time.perf_counter()) - start < seconds or not waited:
        batch = next(batches)
        waited += time.perf_counter() - asked
        step(*batch).numpy()
    return waited / (time.perf_counter() - start)

"""`feedline evaluate`."""

from __future__ import annotations

import argparse
import json
import math
import sys
from contextlib import redirect_stdout

from feedline.adapters.job import TrainOptions
from feedline.adapters.keras.evaluator import Evaluator
from feedline.adapters.runs.folder import open_run
from feedline.app.hydra_app import command_options
from feedline.base.terminal import print_table, printable
from feedline.pipeline import plan_of


def main(arguments: list[str]) -> None:
    description = "Print a run's loss and metrics on its validation data, or on the data that overrides name."
    parser = argparse.ArgumentParser("feedline evaluate", description=description)
    parser.add_argument("run", metavar="RUN", help="a folder that `feedline train` wrote")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to the run's config")
    parser.add_argument("--weights", metavar="FILE", help="in place of the run's best weights, or else its last")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    given = parser.parse_intermixed_args(arguments)
    with redirect_stdout(sys.stderr):  # what a plugin prints would spoil the JSON
        run = open_run(given.run, given.overrides, given.weights, scoring=True)
        metrics = command_options(TrainOptions, run.config, "train").metrics
        evaluator = Evaluator(run.model, run.plugin, run.pipe, metrics)
        figures = evaluator()
        datasets = plan_of(run.pipe).datasets
        split = run.pipe.settings.data.split if datasets[0].index.split.hashed else datasets[0].index.split.name
        data = run.pipe.settings.data
        split = (data.split if datasets[0].index.split.parts else split) + f", fold {data.fold}" * bool(data.folds)
        print(printable(f"Weights: {run.weights}. Data: {datasets[0].index.files[0].name}, split {split}."))
        print(printable(f"Input: {evaluator.counts}"))
    if given.json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in figures.items()}, indent=2))
    else:
        print_table(["figure", "value"], [(name, f"{value:.4f}") for name, value in figures.items()])

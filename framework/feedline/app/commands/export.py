"""`feedline export`."""

from __future__ import annotations

import argparse
import os

from feedline.adapters.keras.export import write_saved_model
from feedline.adapters.runs.folder import open_run
from feedline.app.results_folder import add_overwrite, new_results
from feedline.base.terminal import printable


def main(arguments: list[str]) -> None:
    description = "Write a trained run as a SavedModel, from encoded images to results in their pixels."
    parser = argparse.ArgumentParser("feedline export", description=description)
    parser.add_argument("run", metavar="RUN", help="the folder that `feedline train` printed")
    parser.add_argument("out", metavar="OUT", help="the folder to write")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to the run's config")
    parser.add_argument("--weights", help="a weights file. Unset: the run's best, else its last")
    add_overwrite(parser)
    given = parser.parse_intermixed_args(arguments)
    with new_results(os.path.expanduser(given.out), given.overwrite) as folder:
        run = open_run(given.run, given.overrides, given.weights)
        write_saved_model(run.model.call, run.pipe, folder, run.plugin)
    print(printable(f"Wrote {given.out}, with the weights of {run.weights}."))

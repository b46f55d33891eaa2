"""`feedline rehearse`."""

from __future__ import annotations

import argparse
import math
import tempfile
import textwrap
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from feedline.adapters.keras.job import step_keras
from feedline.adapters.runs.rehearsal import checked_options, job_of
from feedline.base.terminal import printable, quietly, text_override
from feedline.config.overrides import to_plain
from feedline.engine.run.faults import raising_faults
from feedline.errors import ConfigError, DataError
from feedline.pipeline import Pipeline
from feedline.plugin.configs import compose
from feedline.testing.matrix.case import explain


def main(arguments: list[str]) -> int:
    description = "Compose each experiment in a folder, make a batch, and take one training step and one scored step."
    parser = argparse.ArgumentParser("feedline rehearse", description=description)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of configs that holds `experiment/*.yaml`")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to every experiment")
    given = parser.parse_intermixed_args(arguments)
    folder = given.folder.expanduser().absolute()
    files = sorted(path for path in (folder / "experiment").rglob("*") if path.suffix.lower() in (".yaml", ".yml"))
    if not files:
        raise DataError(f"{folder} holds no `experiment/*.yaml`. Name the folder that `--config-dir` gets.")
    failed = 0
    for path in files:
        name = path.relative_to(folder / "experiment").with_suffix("").as_posix()
        try:
            with quietly(), redirect_stdout(StringIO()):
                done = _rehearsed(folder, name, given.overrides)
            print(printable(f"passed  {name}: {done}"), flush=True)
        except Exception as error:  # a model is the team's own code, and one fault must not hide the others
            print(printable(f"FAILED  {name}\n{textwrap.indent(explain(error), '  ')}"), flush=True)
            failed += 1
    print(f"{len(files) - failed} passed, {failed} failed.")
    return int(failed > 0)


def _rehearsed(folder: Path, name: str, overrides: Sequence[str]) -> str:
    path = text_override("", f"file://{folder}")[1:]
    config = to_plain(compose(name, [f"hydra.searchpath=[{path}]", *overrides]))
    options = checked_options({**config, "trainer": "keras"} if config.get("trainer") == "estimator" else config)
    demo = "" if config["data"]["files"] or config["data"]["mix"] else ", on demo records"
    if not config.get("model") or config["mode"] != "train":
        with raising_faults():
            next(iter(Pipeline(config).dataset()))
        return f"a batch{demo}"
    with tempfile.TemporaryDirectory() as scratch:
        figures = step_keras(job_of(config, options, Path(scratch)))
    for figure in (figure for figure in ("loss", "val_loss") if not math.isfinite(figures[figure])):
        raise ConfigError(f"its {figure} is {figures[figure]} after one step.", "model")
    return f"loss {figures['loss']:.4f}{demo}"

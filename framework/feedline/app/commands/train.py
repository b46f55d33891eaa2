"""`feedline train`."""

from __future__ import annotations

import functools
import json
import tempfile
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from feedline.adapters.estimator_job import train_estimator
from feedline.adapters.job import TrainOptions
from feedline.adapters.keras.devices import chosen_devices
from feedline.adapters.keras.job import train_keras
from feedline.adapters.runs import folder as run_folder
from feedline.adapters.runs.best import mode_of
from feedline.adapters.runs.knowledge import VERSION, load_knowledge
from feedline.adapters.runs.rehearsal import checked_options, job_of
from feedline.adapters.runs.validation import require_same_classes
from feedline.app.commands.compare import compared, print_comparison
from feedline.app.hydra_app import command_options, run
from feedline.base.cache import whole_file
from feedline.base.processes import place_in_job
from feedline.base.terminal import printable
from feedline.config.overrides import chosen_group, to_plain
from feedline.data.finding.files import is_local
from feedline.errors import ConfigError
from feedline.plugin.configs import compose, stored_experiment


def main(arguments: list[str]) -> int:
    given = {argument.lstrip("+").partition("=")[0]: argument for argument in arguments}
    folder = None if "train.resume" not in given else _resumed_folder(given["train.resume"])
    whole_config = given.keys() & {"--config-name", "-cn"} or "experiment" in map(chosen_group, arguments)
    if folder and not whole_config and (stored := run_folder.stored_config(Path(folder).expanduser())):
        if "train.epochs" in given:
            stored["train"].pop("steps", None)  # the stored steps would overrule the new epochs
        arguments = [f"experiment={stored_experiment(stored, arguments)}", *arguments]
    with tempfile.TemporaryDirectory() as notes:  # a launcher may run the jobs of a sweep in other processes
        try:
            return run("train", arguments, functools.partial(train, notes=Path(notes)), folder=folder is None)
        finally:
            folders = sorted({Path(note.read_text("utf-8")) for note in Path(notes).iterdir()})
            if len(folders) > 1:
                print()
                print_comparison(compared(folders))


def _resumed_folder(override: str) -> str | None:
    if "," in override and not Path(override.partition("=")[2]).exists():  # a sweep over several runs
        return None
    return command_options(TrainOptions, to_plain(compose(None, [override])), "train").resume


def train(config: dict[str, Any], notes: Path) -> float:
    """Returns the objective for Hydra's sweepers, and leaves the path of its folder in `notes`."""
    # Before all else, since the first op fixes the devices.
    devices = chosen_devices(command_options(TrainOptions, config, "train").devices)
    options = checked_options(config)
    if (place := place_in_job()).processes > 1:
        problem = f"`feedline train` is one process, which uses all its devices, but {place.origin} start several."
        raise ConfigError(f"{problem} Run it by itself, or call `feedline.keras.fit` in a script.")
    devices = devices[:1] if config.get("trainer") == "estimator" else devices
    if config["mode"] != "train":
        raise ConfigError(
            "must be `train` here. To evaluate as well, set `data.split=train` or `train.validation_files`.", "mode"
        )
    if options.resume and not is_local(options.resume):
        raise ConfigError("must be a local folder. Copy the run there, or mount its bucket.", "train.resume")
    _require_sweepers_direction(options)
    folder = Path(options.resume or HydraConfig.get().runtime.output_dir).expanduser()
    if (resumes := run_folder.holds_run(folder)) and not options.resume:
        run_folder.require_own_run(folder, config)
    job = replace(job_of(config, options, folder), devices=devices)
    if resumes and (known := load_knowledge(folder)):
        require_same_classes(known.classes, job.pipe, "data.files")
    if not (resumes or options.resume):
        _save_hydras_files(folder, config)
    pipe = job.pipe
    print(f"{pipe.rows} rows, {pipe.steps_per_epoch} steps an epoch. Training on {', '.join(devices)}.")
    print(printable(f"Run folder: {folder}") + "\nResuming the run that it holds." * resumes)
    metrics = (train_estimator if config.get("trainer") == "estimator" else train_keras)(job)
    with whole_file(folder / run_folder.METRICS) as partial:
        partial.write_text(json.dumps({"version": VERSION, **metrics}, indent=2))
    with suppress(OSError):  # a job on another machine cannot see that folder
        (notes / uuid.uuid4().hex).write_text(str(folder.absolute()), "utf-8")
    if best := metrics.get("best"):
        print(printable(f"Best {best['monitor']}: {best['value']:.4f}, after epoch {best['epoch']}."))
        return float(best["value"])
    last = None if options.monitor else metrics.get("val_loss") or metrics.get("loss")
    return float(last[-1]) if last else float("nan")


def _save_hydras_files(folder: Path, config: dict[str, Any]) -> None:
    """Hydra would write these before a folder can be refused, and so over those of the run that it holds."""
    hydra = HydraConfig.get()
    texts = {"hydra": OmegaConf.to_yaml({"hydra": hydra}), "overrides": OmegaConf.to_yaml(hydra.overrides.task)}
    for name, text in (texts | {"config": yaml.safe_dump(config, sort_keys=False)}).items():
        with whole_file(folder / ".hydra" / f"{name}.yaml") as partial:
            partial.write_text(text, "utf-8")


def _require_sweepers_direction(options: TrainOptions) -> None:
    """A sweeper that takes the objective the wrong way round would name the worst trial."""
    figure = options.monitor or "val_loss"
    direction = HydraConfig.get().sweeper.get("direction")
    given, right = getattr(direction, "name", direction), f"{mode_of(figure, options.monitor_mode)}imize"
    if given in ("minimize", "maximize") and given != right:
        problem = f"is `{given}`, but the objective is {figure}. Set it to `{right}`, or change `train.monitor`."
        raise ConfigError(problem, "hydra.sweeper.direction")

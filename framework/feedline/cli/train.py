"""`feedline train`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from feedline.cli.hydra_app import command_options, run
from feedline.errors import ConfigError, under_key, unknown
from feedline.pipeline import Pipeline, plan_of
from feedline.plugin.build import build_plugin
from feedline.plugin.kinds import Model
from feedline.trainers.estimator_job import require_estimator, train_estimator
from feedline.trainers.job import Job, TrainOptions
from feedline.trainers.keras_job import train_keras

RUN_FOLDER_VERSION = 1


def main(arguments: list[str]) -> int:
    return run("train", arguments, train, folder=True)


def train(config: dict[str, Any]) -> None:
    options = command_options(TrainOptions, config, "train")
    trainers, name = {"keras": train_keras, "estimator": train_estimator}, str(config.get("trainer", "keras"))
    if name not in trainers:
        raise ConfigError(unknown("trainer", name, trainers), "trainer")
    if name == "estimator":
        require_estimator()
    with under_key("model"):
        model = build_plugin(Model, config.get("model") or {})
    if config["mode"] != "train":
        raise ConfigError(
            "must be `train` here. To evaluate as well, set `data.split=train` or `train.validation_files`.", "mode"
        )
    pipe, validation = _pipelines(config, options)
    folder = Path(options.resume or HydraConfig.get().runtime.output_dir)
    print(
        f"{pipe.rows} rows, {pipe.steps_per_epoch} steps an epoch. Batches land on {pipe.device or 'the host (CPU)'}."
    )
    print(f"Run folder: {folder}")
    if not (folder / "config.yaml").exists():  # a resumed run must first pass the check of its config
        folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(config, folder / "config.yaml")
    metrics = trainers[name](Job(model, pipe, validation, options, folder))
    OmegaConf.save(config, folder / "config.yaml")
    (folder / "metrics.json").write_text(json.dumps({"version": RUN_FOLDER_VERSION, **metrics}, indent=2))


def _pipelines(config: dict[str, Any], options: TrainOptions) -> tuple[Pipeline, Pipeline | None]:
    def variant(mode: str, **data: Any) -> Pipeline:
        return Pipeline({**config, "mode": mode, "data": {**config["data"], **data}})

    pipe = variant("train")
    if options.validation_files is not None:
        return pipe, variant("eval", files=options.validation_files, mix={}, split="auto")
    splits = [dataset.index.split for dataset in plan_of(pipe).datasets]
    if pipe.settings.data.split in ("auto", "train") and all(split.hashed or split.opposite for split in splits):
        return pipe, variant("eval", split="validation")
    return pipe, None

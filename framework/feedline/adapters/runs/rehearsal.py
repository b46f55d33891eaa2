"""What `feedline train` refuses, found without training."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from feedline.adapters.estimator_job import require_estimator
from feedline.adapters.job import Job, TrainOptions
from feedline.adapters.keras.job import rehearse_keras
from feedline.adapters.keras.objects import build_callbacks, build_optimizer
from feedline.adapters.runs.validation import both_pipelines
from feedline.config.options import build_options
from feedline.engine.plan.survey import learning
from feedline.errors import ConfigError, under_key, unknown
from feedline.plugin.bare_steps import refuse_bare_steps
from feedline.plugin.build import build_plugin
from feedline.plugin.kinds import Model

TRAINERS = ("keras", "estimator")


def checked_options(config: dict[str, Any]) -> TrainOptions:
    """The keys `train` and `trainer`, checked before any data is opened."""
    with under_key("train"):
        options = build_options(TrainOptions, config.get("train") or {})
    if (name := str(config.get("trainer", "keras"))) not in TRAINERS:
        raise ConfigError(unknown("trainer", name, TRAINERS), "trainer")
    if name == "estimator":
        require_estimator(options)
    else:
        build_optimizer(replace(options, schedule=None), 1)
        refuse_bare_steps([key for key, node in (options.callbacks or {}).items() if node is None])
        build_callbacks(options, Path())
    return options


def job_of(config: dict[str, Any], options: TrainOptions, folder: Path) -> Job:
    model, (pipe, validation) = _model(config), both_pipelines(config, options.validation_files)
    return Job(learning("model", model, pipe.survey), pipe, validation, options, folder)


def check_options(config: dict[str, Any]) -> None:
    """The keys that only training reads. A config may have no model."""
    checked_options(config)
    if config.get("model"):
        _model(config)


def rehearse(config: dict[str, Any]) -> None:
    """Build all that training needs, if the config sets any of `train`. If not, it may be for a model of one's own."""
    if config.get("train") and config.get("model"):
        with tempfile.TemporaryDirectory() as folder:
            job = job_of({**config, "mode": "train"}, checked_options(config), Path(folder))
            if config.get("trainer") != "estimator":
                rehearse_keras(job)


def _model(config: dict[str, Any]) -> Model:
    with under_key("model"):
        return build_plugin(Model, config.get("model") or {})

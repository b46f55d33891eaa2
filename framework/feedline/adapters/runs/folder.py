"""The folder that `feedline train` leaves, and the trained network that it stands for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from feedline.adapters.job import Job
from feedline.adapters.keras.plugin_model import ModelWithLoss, load_weights
from feedline.adapters.runs.best import BEST_WEIGHTS
from feedline.adapters.runs.knowledge import LEARNED, Knowledge, load_knowledge, save_knowledge
from feedline.adapters.runs.validation import (
    classes_of,
    evaluation_pipeline,
    for_evaluation,
    held_out,
    require_same_classes,
)
from feedline.base.cache import whole_file
from feedline.config.options import build_options
from feedline.config.overrides import chosen_group, config_errors, to_plain
from feedline.config.settings import Settings, pipeline_keys, upgraded
from feedline.data.finding.slices import names_only
from feedline.data.finding.splits import SIDES
from feedline.engine.plan.learned import Note, NotLearned
from feedline.engine.plan.survey import learning
from feedline.errors import ConfigError, DataError, under_key
from feedline.pipeline import Pipeline, notes_of, outlined, plan_of, taught
from feedline.plugin.build import build_plugin
from feedline.plugin.configs import compose, stored_experiment
from feedline.plugin.kinds import Model
from feedline.results.new_images import without_data

CONFIG, WEIGHTS, METRICS = "config.yaml", "model.weights.h5", "metrics.json"
_RESULTS = (WEIGHTS, BEST_WEIGHTS, METRICS, "checkpoint.npz", "checkpoint")  # the last is an Estimator's
_NAMES_DATA = ("data", "data.files", "data.mix", "data.split", "data.source")  # the other keys say how to read it
_NAME_IT = "Name what to score: other data with `data.files=...`, or a split of its own, as with `data.split=all`."


@dataclass(frozen=True)
class Run:
    config: dict[str, Any]
    plugin: Model
    pipe: Pipeline
    """In evaluation mode. If the run was opened for scoring: on the data that the overrides name, else on its
    validation data. If not, it only takes new images."""
    model: ModelWithLoss
    """`model.network` is what the plugin built, with the weights loaded."""
    weights: Path


def open_run(
    folder: str | os.PathLike[str], overrides: Sequence[str] = (), weights: str | None = None, scoring: bool = False
) -> Run:
    """A finished run, under its own config changed by `overrides`. `weights` defaults to its best, else its last."""
    folder = Path(folder).expanduser()
    if (stored := stored_config(folder)) is None:
        raise DataError(f"{folder} is no run folder: it has no {CONFIG}. `feedline train` prints the folder of a run.")
    if stored.get("trainer") == "estimator":
        raise ConfigError(f"{folder} holds an Estimator's checkpoints, which only that Estimator can load.", "trainer")
    if "experiment" in map(chosen_group, overrides):
        raise ConfigError(
            "cannot be chosen anew, since the run has its own config. Override single keys.", "experiment"
        )
    known = load_knowledge(folder)
    stored = known.with_copies(stored, folder) if known else stored
    config = to_plain(compose(stored_experiment(stored, overrides), overrides))
    with under_key("model"):
        plugin = build_plugin(Model, config.get("model") or {})
    path = Path(weights).expanduser() if weights else weights_of(folder)

    def opened(trained: Pipeline, pipe: Pipeline) -> Run:
        prepared = learning("model", plugin, trained.survey)
        model = ModelWithLoss(prepared, trained)
        load_weights(model.network, path)
        return Run(config, prepared, pipe, model, path)

    other = _other_data(config, stored["data"], overrides)
    if known is None:
        return opened(*_from_data(config, stored, other, None, scoring))
    try:
        return opened(*_from_knowledge(config, stored, other, known, scoring))
    except NotLearned as lacking:
        try:
            return opened(*_from_data(config, stored, other, known, scoring))
        except DataError as error:
            raise DataError(f"With this config, {lacking} {error}") from None


def _other_data(config: dict[str, Any], own: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any] | None:
    """The config to evaluate, if the overrides name data."""
    changed = {key.lstrip("+~").partition("=")[0] for key in overrides}
    changed -= {"data.source"} if isinstance(config["data"].get("source"), str) else set()  # a bare name reads the same
    if not any(".".join(key.split(".")[:2]) in _NAMES_DATA for key in changed):
        return None
    same_files = all(config["data"].get(key) == own.get(key) for key in ("files", "mix"))
    split = "validation" if same_files and names_only(own["split"], ["train"]) else "auto"
    rules: Any = {} if same_files or "data.earlier_rules" in changed else {"earlier_rules": False}
    own_side = same_files and ("data.split" not in changed or config["data"]["split"] in SIDES)
    rules |= {} if own_side or "data.folds" in changed else {"folds": None, "fold": 0}
    if own_side and own.get("folds") and own["split"] not in ("auto", *SIDES):  # it names what the folds divide
        if config["data"]["split"] == "train":
            raise ConfigError(f"cannot name the training folds of {own['split']!r}. Leave it out.", "data.split")
        return for_evaluation(config, **rules, split=own["split"])
    return for_evaluation(config, **rules, **({} if "data.split" in changed else {"split": split}))


def _from_knowledge(
    config: dict[str, Any], stored: dict[str, Any], other: dict[str, Any] | None, known: Knowledge, scoring: bool
) -> tuple[Pipeline, Pipeline]:
    """The pipeline to build the network from, and the one to use it on. Neither reads the training data."""
    notes = [note for note in known.notes if _options(config, note) == _options(stored, note)]
    if scoring:
        pipe = taught(other, notes) if other else _validation(config, known, notes)
        require_same_classes(known.classes, pipe, "data.files")
        like = plan_of(pipe).groups[-1].dataset
    elif known.image is None or config["format"] != stored["format"]:
        raise NotLearned("`format` must learn from the training data.")
    else:
        settings = build_options(Settings, pipeline_keys(config))
        like = replace(without_data(settings, *known.image, known.needs, known.layout), name=known.dataset)
        pipe = outlined(for_evaluation(config), notes, like)
    return outlined({**config, "mode": "train"}, notes, like), pipe


def _options(config: dict[str, Any], note: Note) -> Any:
    """Those of the plugin that a note is from. What it learned under others does not hold."""
    group, _, key = note.key.partition(".")
    return (config.get(group) or {}).get(key) if group in ("augment", "target") else config.get(group)


def _validation(config: dict[str, Any], known: Knowledge, notes: list[Note]) -> Pipeline:
    if (files := _validation_files(config)) is not None:
        return taught(for_evaluation(config, files=files, mix={}, split="auto"), notes)
    if known.hashed is None:
        raise _no_validation()
    pipe = taught(for_evaluation(config, split="validation"), notes)
    if [dataset.index.split.hashed for dataset in plan_of(pipe).datasets] != known.hashed:
        raise ConfigError(f"the data no longer has the splits that the run was trained with. {_NAME_IT}", "data.split")
    return pipe


def _from_data(
    config: dict[str, Any], stored: dict[str, Any], other: dict[str, Any] | None, known: Knowledge | None, scoring: bool
) -> tuple[Pipeline, Pipeline]:
    """As `_from_knowledge`, by learning from the training data anew. If that is gone, the other data stands in."""
    try:
        trained = Pipeline({**config, "mode": "train", "data": stored["data"] if other else config["data"]})
    except DataError:
        if other is None:
            raise
        trained = Pipeline({**config, "mode": "train"})
    if known:
        require_same_classes(known.classes, trained, "data.files")
    if other:
        require_same_classes(classes_of(trained), pipe := taught(other, notes_of(trained)), "data.files")
        return trained, pipe
    if (validation := held_out(trained, _validation_files(config))) is None and scoring:
        raise _no_validation()
    return trained, validation or evaluation_pipeline(trained)


def _validation_files(config: dict[str, Any]) -> Any:
    return (config.get("train") or {}).get("validation_files")


def _no_validation() -> ConfigError:
    problem = "the run has no validation data, and a score on its training data would mislead."
    return ConfigError(f"{problem} {_NAME_IT}", "data.split")


def weights_of(folder: Path) -> Path:
    for name in BEST_WEIGHTS, WEIGHTS:
        if (folder / name).exists():
            return folder / name
    raise DataError(f"{folder} has no weights, as its run has not ended. Go on: feedline train train.resume={folder}")


def holds_run(folder: Path) -> bool:
    """Whether training there would replace anything. A start that failed before its first checkpoint left nothing."""
    foreign = (folder / CONFIG).exists() and not (folder / LEARNED).exists()
    return foreign or any((folder / name).is_file() for name in _RESULTS)


def require_own_run(folder: Path, config: dict[str, Any]) -> None:
    """Unasked, only the config of a folder's run may go on with it."""
    then, now = stored_config(folder), _lasting(config)
    if then is None:
        raise ConfigError(f"{folder} holds results that are not those of `feedline train`. Give another folder.")
    if changed := [key for key in {**then, **now} if then.get(key) != now.get(key)]:
        raise ConfigError(
            f"{folder} holds a run whose config differs in {', '.join(f'`{key}`' for key in changed)}. To go on with "
            f"it under this config, set `train.resume={folder}`. To start afresh, give another folder."
        )
    if (folder / WEIGHTS).exists() and not (folder / "checkpoint.npz").exists():
        raise ConfigError(f"{folder} holds weights, but no checkpoint to go on from. Give another folder.")


def stored_config(folder: Path) -> dict[str, Any] | None:
    """Plain values, without the keys that hold only for one launch or that would make Hydra load code."""
    if not (path := folder / CONFIG).is_file():
        return None
    with config_errors():
        config = yaml.safe_load(path.read_bytes())
    if not (isinstance(config, dict) and "data" in config):
        raise DataError(f"{path} is not the config of a run of `feedline train`.")
    return {key: value for key, value in _lasting(upgraded(config)).items() if key not in ("hydra", "defaults")}


def save_run(job: Job) -> None:
    """Write the config and what was learned under it, once the checkpoint has accepted that config."""
    save_knowledge(job.folder, job.pipe, job.validation)
    with whole_file(job.folder / CONFIG) as partial:
        partial.write_text(yaml.safe_dump(_lasting(job.pipe.config), sort_keys=False, allow_unicode=True), "utf-8")


def _lasting(config: dict[str, Any]) -> dict[str, Any]:
    options = (config.get("train") or {}).items()
    return {**config, "train": {key: value for key, value in options if key not in ("resume", "accept_changes")}}

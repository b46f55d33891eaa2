"""Which data a run is evaluated on, and whether its class ids mean what the run's do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from feedline.data.finding.slices import names_only
from feedline.engine.plan.survey import LONGEST, Survey
from feedline.engine.run import passes
from feedline.errors import ConfigError
from feedline.pipeline import Pipeline, notes_of, plan_of, taught

Classes = dict[str, dict[int, str]]
"""For each field whose ids or keypoints have names: those, by number."""


def held_out(pipe: Pipeline, files: str | list[str] | None) -> Pipeline | None:
    """`files`, else the other side of the training data's split, if it has one."""
    if files is not None:
        other = evaluation_pipeline(pipe, files=files, mix={}, split="auto")
        require_same_classes(classes_of(pipe), other, "train.validation_files")
        return other
    splits = [dataset.index.split for dataset in plan_of(pipe).datasets]
    data = pipe.settings.data
    trains = names_only(data.split, ["auto", "train"])
    if data.folds or (trains and all(split.hashed or split.opposite for split in splits)):
        return evaluation_pipeline(pipe, split="validation")
    return None


def both_pipelines(config: dict[str, Any], files: str | list[str] | None) -> tuple[Pipeline, Pipeline | None]:
    """For training and for validation. If `files` need more padding than the training data, both get that."""
    validation = held_out(pipe := Pipeline(config), files)
    needs = [note for note in notes_of(validation) if note.key == LONGEST] if validation else []
    if validation and needs and needs[-1].values != needs[0].values and pipe.survey.sizes != validation.survey.sizes:
        validation = held_out(pipe := taught(config, needs[-1:]), files)
    return pipe, validation


def evaluation_pipeline(trained: Pipeline, **data: Any) -> Pipeline:
    return taught(for_evaluation(trained.config, **data), notes_of(trained))


def for_evaluation(config: dict[str, Any], **data: Any) -> dict[str, Any]:
    """`data` names other data, or with `split="validation"` the held-out side of the run's own."""
    own = config["data"]
    if "files" in data:
        data = {"folds": None, "fold": 0, "group_by": None, **data}
    elif own.get("folds") and data.get("split") == "validation" and own["split"] != "train":
        del data["split"]  # that names what the folds divide, and the mode chooses the side
    data = {**own, "per_class": None, **data}
    if not names_only(data["split"], ["train", "validation"]):  # the fraction would have no effect, which is refused
        data.pop("validation_fraction", None)
    return {**config, "mode": "eval", "data": data}


def classes_of(pipe: Pipeline) -> Classes:
    """As the targets get them. A target may leave no names."""
    classes: Classes = {}
    for dataset in plan_of(pipe).datasets:
        relabelled = replace(
            dataset.format_only(), steps={k: step for k, step in dataset.steps.items() if step.relabels}
        )
        for field, found in Survey(relabelled, passes).fields.items():
            if names := getattr(found, "names", None):
                pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
                classes.setdefault(field, {}).update((int(id), str(name)) for id, name in pairs)
    return classes


def require_same_classes(trained: Classes, other: Pipeline, key: str) -> None:
    """Data that numbers its classes in another way would be scored against the wrong ones."""
    for field, names in classes_of(other).items():
        own = trained.get(field, {})
        known = {id: name.casefold() for id, name in own.items()}
        for id, name in sorted(names.items()) if own else ():
            if id in known and known[id] != name.casefold():
                problem = f"calls the class {id} {name!r}, but the training data calls it {own[id]!r}."
            elif id not in known and name.casefold() in known.values():
                problem = f"gives the class {name!r} the id {id}, but the training data gives it another."
            elif id > max(known):
                problem = f"has the class {name!r}, which the training data lacks."
            else:
                continue
            raise ConfigError(f"{problem} Give both the same label map, or the same list of classes.", key)

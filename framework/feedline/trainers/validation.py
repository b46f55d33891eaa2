"""Which data a run is evaluated on."""

from __future__ import annotations

from typing import Any

from feedline.errors import ConfigError
from feedline.example.field import Classes
from feedline.pipeline import Pipeline, plan_of


def held_out(pipe: Pipeline, files: str | list[str] | None) -> Pipeline | None:
    """`files`, else the other side of the training data's split, if it has one."""
    if files is not None:
        other = evaluation_pipeline(pipe.config, files=files, mix={}, split="auto")
        require_same_classes(pipe, other, "train.validation_files")
        return other
    splits = [dataset.index.split for dataset in plan_of(pipe).datasets]
    if pipe.settings.data.split in ("auto", "train") and all(split.hashed or split.opposite for split in splits):
        return evaluation_pipeline(pipe.config, split="validation")
    return None


def evaluation_pipeline(config: dict[str, Any], **data: Any) -> Pipeline:
    return Pipeline({**config, "mode": "eval", "data": {**config["data"], **data}})


def require_same_classes(trained: Pipeline, other: Pipeline, key: str) -> None:
    """Data that numbers its classes in another way would be scored against the wrong ones."""
    for field, own in trained.fields.items():
        if not (isinstance(own, Classes) and isinstance(theirs := other.fields.get(field), Classes)):
            continue
        known = {id: name.casefold() for id, name in own.names.items()}
        for id, name in theirs.names.items():
            if id in known and known[id] != name.casefold():
                problem = f"calls the class {id} {name!r}, but the training data calls it {own.names[id]!r}."
            elif id not in known and name.casefold() in known.values():
                problem = f"gives the class {name!r} the id {id}, but the training data gives it another."
            else:
                continue
            raise ConfigError(f"{problem} Give both the same label map, or the same list of classes.", key)

"""The saved position of a pipeline, and the check that it still means the same rows.

Before version 3, each mix drew its partners from the whole dataset. A run that began so goes on so, and its later
states say `"partners": "dataset"`. The fingerprint of the format then also held two things that the data had filled
in: the side files of an importer, and the declared fields of a format that read the records in its place. They are not
compared. Version 1 differs in three more ways:

- Its fingerprint lacks `data.repair_boxes`, which is then not compared.
- It took any text that named a file in the working folder for a path.
- Where the sizes of buckets shared a factor, training got only a part of the rows. Such a run goes on with all.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.config.options import default_of, option_fields
from feedline.config.settings import counts_from_end
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.errors import ConfigError, DataError
from feedline.plugin.kinds import Plugin

log = logging.getLogger("feedline")
VERSION = 3
_FILE = "a file with checksum"
_REPAIR = "data.repair_boxes"
_CONTENTS = re.compile(r"(image_size|multi_scale|run_epochs|pixels|augment|the order of augment|padding|target)\b")


def state_of(plan: Plan, step: int, position: int) -> dict[str, Any]:
    state = {"version": VERSION, "step": step, "position": position, "fingerprint": fingerprint(plan)}
    return state | ({} if plan.allows_siblings else {"partners": "dataset"})


def fingerprint(plan: Plan, any_text_is_a_path: bool = False) -> dict[str, Any]:
    """All that decides which row stands at a position and what it holds, by config key. Paths play no part.

    Stored states hold these keys and texts, so their wording must stay.
    """
    settings, splits = plan.settings, [dataset.index.split for dataset in plan.datasets]
    facts: dict[str, Any] = {"seed": settings.seed, "mode": settings.mode, "image_size": settings.image_size}
    facts["pixels"] = dataclasses.replace(settings.pixels.uncached(), other_formats=False)
    hashed = any(split.hashed for split in splits)
    facts["data.split"] = [settings.data.split, settings.data.validation_fraction] if hashed else [splits[0].name, 0]
    facts[_REPAIR] = settings.data.repair_boxes
    bucketed = plan.bucketed and not plan.scaled
    if settings.training and counts_from_end(settings.augment):
        facts["run_epochs or train.epochs, from which steps count back,"] = settings.run_epochs
    if bucketed:
        facts["batch_size × shard.count, which schedules the buckets"] = settings.global_batch
    if sampler := plan.groups[0].dataset.sampler:
        facts["sampler"] = sampler
        if sampler.whole_batches:
            facts["batch_size × shard.count, which the sampler fills"] = settings.global_batch
    facts |= {"multi_scale": settings.multi_scale} if plan.scaled else {}
    chosen = {name: getattr(settings.data, name) for name in ("per_class", "folds", "fold", "group_by")}
    chosen["slices"] = settings.data.split if splits[0].parts else None
    facts["data"] = {name: value for name, value in chosen.items() if value}
    for number, group in enumerate(plan.groups[: len(plan.lengths)]):
        dataset, index = group.dataset, group.dataset.index
        data = f"data.mix.{dataset.name}" if dataset.name else "data"
        contents = hashlib.sha256("".join(file.fingerprint for file in index.files).encode()).hexdigest()[:16]
        facts[f"{data}.files"] = f"{len(index)} records in {len(index.files)} files with checksum {contents}"
        facts[f"{data}.weight"] = group.weight
        facts[f"{data}.read"] = ["stream", settings.data.stream_buffer_mb] if index.streams else "random"
        facts[dataset.format_key] = dataset.format
        facts |= {"augment": dataset.steps, "the order of augment": list(dataset.steps), "target": dataset.targets}
        facts[f"padding (bucket {number})" if bucketed else "padding"] = dataset.padding
        facts[f"the number of rows{f' of lane {number}' if number else ''}"] = len(group.rows)
    # Further keys of an image only make records readable that were bad. Earlier states do not have them.
    pairs = {key: value for fact in facts.items() for key, value in _flat(*fact) if not key.endswith(".other_keys")}
    for key, value in pairs.items():
        if (
            isinstance(value, str | os.PathLike)
            and (any_text_is_a_path or _is_path(key, value))
            and os.path.isfile(value)
        ):
            with open(value, "rb") as file:  # a side file, such as a label map
                pairs[key] = f"{_FILE} {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    return json.loads(json.dumps(pairs, default=str))


def resumed_plan(state: Mapping[str, Any], plan: Plan, accept_changes: bool = False) -> Plan:
    """The plan that gives the saved run's rows. Any change that would give other rows is refused.

    `accept_changes` lets pass those that change what a row holds, but not which row stands at a position.
    """
    if not (isinstance(state, Mapping) and {"version", "step", "position", "fingerprint"} <= set(state)):
        raise DataError("this is not a state that `Pipeline.state` made.")
    if state["version"] > VERSION:
        raise DataError(f"the state has version {state['version']}, from a newer Feedline. Upgrade to resume from it.")
    then, now = state["fingerprint"], fingerprint(plan)
    if state["version"] == 1:
        as_then = fingerprint(plan, any_text_is_a_path=True)
        then = {key: now.get(key) if as_then.get(key) == value else value for key, value in then.items()}
        del now[_REPAIR]
    for dataset in plan.datasets if state["version"] < 3 else ():
        then, now = _without_filled_in(then, now, dataset)
    if old_partners := state["version"] < 3 or "partners" in state:  # a config may spell that rule out
        then, now = (
            {k: v for k, v in each.items() if not (k.endswith(".partners") and v == "dataset")} for each in (then, now)
        )
    changes = {
        key: f"{key} was {then.get(key, 'at its default')} and is {now.get(key, 'at its default')}"
        for key in dict.fromkeys([*then, *now])
        if then.get(key) != now.get(key)
    }
    keeps_order = all(map(_CONTENTS.match, changes))
    if changes and not (accept_changes and keeps_order):
        remedy = "Undo that, or start afresh."
        if keeps_order:
            remedy = "Undo that, or go on from the same place with `accept_changes` (`train.accept_changes=true`)."
        elif state["version"] == 1 and any(dataset.index.split.name != "all" for dataset in plan.datasets):
            remedy = "The run read these files without their splits. Name the files' own source in `data.source`."
        if not plan.settings.data.earlier_rules and any(re.fullmatch(r"data.*\.(files|split)", key) for key in changes):
            remedy += " If Feedline 0.1 saved the run and the data is unchanged, set `data.earlier_rules=true`."
        raise ConfigError(f"cannot resume, since the rows would differ: {'; '.join(changes.values())}. {remedy}")
    if changes:
        log.info(f"Going on from the same place in the data, though {'; '.join(changes.values())}.")
    return dataclasses.replace(plan, allows_siblings=not old_partners)


def _without_filled_in(then: dict[str, Any], now: dict[str, Any], dataset: DatasetPlan) -> list[dict[str, Any]]:
    own = f"{dataset.format_key}."
    keys = {key for key in {*then, *now} if key.startswith(own)}
    if then.get(f"{own}name") == now[f"{own}name"] or f"{own}fields.source_id.kind" not in then:
        in_place = dataset.index.source._names_files  # the data's own checksum covers those files
        keys = {key for key in keys - now.keys() if in_place and str(then[key]).startswith(_FILE)}
    return [{key: value for key, value in each.items() if key not in keys} for each in (then, now)]


def _is_path(key: str, value: str | os.PathLike[str]) -> bool:
    """Options that take paths are often typed as text. A bare word, such as `train`, is a path only by its key."""
    return not isinstance(value, str) or bool(re.search(r"[./\\]", value) or re.search(r"(file|path|map|table)$", key))


def _flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Options at their defaults are left out, so that a release which adds an option reads older states.

    So are those at a field's `former_default`, which older states left out.
    """
    if isinstance(value, Plugin):
        yield f"{key}.name", value.name
    if dataclasses.is_dataclass(value):
        for name, field in option_fields(value).items():
            if getattr(value, name) not in (
                default := default_of(field),
                field.metadata.get("former_default", default),
            ):
                yield from _flat(f"{key}.{name}", getattr(value, name))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flat(f"{key}.{name}", item)
    else:
        yield key, value

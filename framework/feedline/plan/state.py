"""The saved position of a pipeline, and the check that it still means the same rows.

The two versions have the same keys. Under version 1, buckets whose sizes share a factor were each taken to be smaller
by that factor, so that training never got most rows. A run that was saved so resumes with those rows, and is warned.
Version 2 marks a run of such buckets that gets every row. All other runs still write version 1.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.config.options import default_of, option_fields
from feedline.errors import ConfigError, DataError
from feedline.plan.plan import Plan
from feedline.plugin.kinds import Plugin

log = logging.getLogger("feedline")
VERSION = 2


def state_of(plan: Plan, step: int, position: int) -> dict[str, Any]:
    version = 2 if plan.bucket_factor > 1 and not plan.shrunk_buckets else 1
    return {"version": version, "step": step, "position": position, "fingerprint": fingerprint(plan)}


def fingerprint(plan: Plan) -> dict[str, Any]:
    """All that decides which row stands at a position and what it holds, by config key. Paths play no part.

    Stored states hold these keys and texts, so their wording must stay.
    """
    settings, splits = plan.settings, [dataset.index.split for dataset in plan.datasets]
    facts: dict[str, Any] = {"seed": settings.seed, "mode": settings.mode, "image_size": settings.image_size}
    facts["pixels"] = dataclasses.replace(settings.pixels, cache_gb=0)
    hashed = any(split.hashed for split in splits)
    facts["data.split"] = [settings.data.split, settings.data.validation_fraction] if hashed else [splits[0].name, 0]
    if plan.bucketed:
        facts["batch_size × shard.count, which schedules the buckets"] = settings.global_batch
    for number, group in enumerate(plan.groups):
        dataset, index = group.dataset, group.dataset.index
        data = f"data.mix.{dataset.name}" if dataset.name else "data"
        contents = hashlib.sha256("".join(file.fingerprint for file in index.files).encode()).hexdigest()[:16]
        facts[f"{data}.files"] = f"{len(index)} records in {len(index.files)} files with checksum {contents}"
        facts[f"{data}.weight"] = group.weight
        facts[f"{data}.read"] = ["stream", settings.data.stream_buffer_mb] if index.streams else "random"
        facts[dataset.format_key] = dataset.format
        facts |= {"augment": dataset.steps, "the order of augment": list(dataset.steps), "target": dataset.targets}
        facts[f"padding (bucket {number})" if plan.bucketed else "padding"] = dataset.padding
        facts[f"the number of rows{f' of lane {number}' if number else ''}"] = len(group.rows)
    return json.loads(json.dumps(dict(pair for key, value in facts.items() for pair in _flat(key, value)), default=str))


def resumed_plan(state: Mapping[str, Any], plan: Plan) -> Plan:
    """The plan that gives the saved run's rows. Any change that would give other rows is refused."""
    if not (isinstance(state, Mapping) and {"version", "step", "position", "fingerprint"} <= set(state)):
        raise DataError("this is not a state that `Pipeline.state` made.")
    if state["version"] > VERSION:
        raise DataError(f"the state has version {state['version']}, from a newer Feedline. Upgrade to resume from it.")
    then, now = state["fingerprint"], fingerprint(plan)
    changes = [
        f"{key} was {then.get(key, 'at its default')} and is {now.get(key, 'at its default')}"
        for key in dict.fromkeys([*then, *now])
        if then.get(key) != now.get(key)
    ]
    if changes:
        raise ConfigError(
            f"cannot resume, since the rows would differ: {'; '.join(changes)}. Undo that, or start afresh."
        )
    shrunk = state["version"] == 1 and plan.bucket_factor > 1
    if shrunk:
        log.warning(
            f"By a fault in the Feedline that saved this run, its buckets give only {plan.rows // plan.bucket_factor} "
            f"of its {plan.rows} rows. It goes on with those. Start a new run to train on all."
        )
    return dataclasses.replace(plan, shrunk_buckets=shrunk)


def _flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Options at their defaults are left out, so that a release which adds an option reads older states."""
    if isinstance(value, Plugin):
        yield f"{key}.name", value.name
    if dataclasses.is_dataclass(value):
        for name, field in option_fields(value).items():
            if getattr(value, name) != default_of(field):
                yield from _flat(f"{key}.{name}", getattr(value, name))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flat(f"{key}.{name}", item)
    elif isinstance(value, str | os.PathLike) and os.path.isfile(value):  # a side file, such as a label map
        with open(value, "rb") as file:
            yield key, f"a file with checksum {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    else:
        yield key, value

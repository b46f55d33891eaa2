"""The saved position of a pipeline, and the check that it still means the same rows."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.config.options import option_fields
from feedline.engine.order import Order
from feedline.errors import ConfigError, DataError
from feedline.plugin.kinds import Plugin

VERSION = 1


def fingerprint(order: Order) -> dict[str, Any]:
    """All that decides which row stands at a position and what it holds, by config key. Paths play no part."""
    settings = order.settings
    facts: dict[str, Any] = {"seed": settings.seed, "mode": settings.mode, "image_size": settings.image_size}
    facts["pixels"] = dataclasses.replace(settings.pixels, cache_gb=0)
    facts["data.split"] = [
        settings.data.split,
        settings.data.validation_fraction if settings.data.split != "all" else 0,
    ]
    if order.bucketed:
        facts["batch_size × shard.count, which schedules the buckets"] = settings.global_batch
    for number, lane in enumerate(order.lanes):
        recipe, index = lane.recipe, lane.recipe.rows.index
        data = f"data.mix.{recipe.dataset}" if recipe.dataset else "data"
        contents = hashlib.sha256("".join(index.fingerprints).encode()).hexdigest()[:16]
        facts[f"{data}.files"] = f"{len(index)} records in {len(index.files)} files with checksum {contents}"
        facts[f"{data}.weight"] = lane.weight
        facts[f"{data}.read"] = ["stream", settings.data.stream_buffer_mb] if recipe.streams else "random"
        facts[recipe.format_key] = recipe.format
        facts |= {"augment": recipe.steps, "the order of augment": list(recipe.steps), "target": recipe.targets}
        facts[f"padding (bucket {number})" if order.bucketed else "padding"] = recipe.padding
        facts[f"the number of rows{f' of lane {number}' if number else ''}"] = len(lane.rows)
    return json.loads(json.dumps(dict(pair for key, value in facts.items() for pair in _flat(key, value)), default=str))


def check_state(state: Mapping[str, Any], order: Order) -> None:
    if not (isinstance(state, Mapping) and {"version", "step", "position", "fingerprint"} <= set(state)):
        raise DataError("this is not a state that `Pipeline.state` made.")
    if state["version"] > VERSION:
        raise DataError(f"the state has version {state['version']}, from a newer Feedline. Upgrade to resume from it.")
    then, now = state["fingerprint"], fingerprint(order)
    changes = [
        f"{key} was {then.get(key, 'at its default')} and is {now.get(key, 'at its default')}"
        for key in dict.fromkeys([*then, *now])
        if then.get(key) != now.get(key)
    ]
    if changes:
        raise ConfigError(
            f"cannot resume, since the rows would differ: {'; '.join(changes)}. Undo that, or start afresh."
        )


def _flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Options at their defaults are left out, so that a release which adds an option reads older states."""
    if isinstance(value, Plugin):
        yield f"{key}.name", value.name
    if dataclasses.is_dataclass(value):
        for name, field in option_fields(value).items():
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            if getattr(value, name) != default:
                yield from _flat(f"{key}.{name}", getattr(value, name))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flat(f"{key}.{name}", item)
    elif isinstance(value, str | os.PathLike) and os.path.isfile(value):  # a side file, such as a label map
        with open(value, "rb") as file:
            yield key, f"a file with checksum {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    else:
        yield key, value

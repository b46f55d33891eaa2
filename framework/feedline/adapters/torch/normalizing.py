"""With `finish=device`: which targets PyTorch stands in for on its device, and the rest of `finish` for the host."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import tensorflow as tf

from feedline.engine.run.finish import Finisher, run_targets
from feedline.pipeline import Pipeline, plan_of
from feedline.plugin.kinds import Target

log = logging.getLogger("feedline")


def divided_finish(pipe: Pipeline) -> tuple[dict[str, tuple[Any, Any]], Finisher]:
    """The mean and std of each feature that is sent as uint8, and what the host does."""
    datasets, later = [group.dataset for group in plan_of(pipe).groups], {}
    for key, target in pipe.targets.items():
        if (stated := target.normalizes(pipe.element_specs[0][0])) and _are_left_alone(pipe, key, stated):
            later[key] = stated
    if rest := [
        key for key, each in pipe.targets.items() if key not in later and type(each).finish is not Target.finish
    ]:
        log.info(f"PyTorch can only normalise on its device, so these targets finish on the host: {', '.join(rest)}.")
    host = [replace(each, targets={k: v for k, v in each.targets.items() if k not in later}) for each in datasets]
    return {name: own for stated in later.values() for name, own in stated.items()}, Finisher(host, pipe.element_specs)


def _are_left_alone(pipe: Pipeline, key: str, names: Collection[str]) -> bool:
    """Whether they are uint8 features that no other target reads, renames or replaces."""
    dataset, specs, found = plan_of(pipe).groups[0].dataset, pipe.element_specs[0], []
    if any(specs[0][name].dtype != tf.uint8 or name in pipe.settings.omit for name in names):
        return False

    def others(features: Any, labels: Any) -> None:
        made = run_targets(
            replace(dataset, targets={k: v for k, v in dataset.targets.items() if k != key}), features, labels
        )
        for name in names:
            places = [(side, k) for side in (0, 1) for k, value in made[side].items() if value is features[name]]
            found.append(places == [(0, name)] and all(op.type == "Shape" for op in features[name].consumers()))

    tf.function(others, autograph=False).get_concrete_function(*specs)
    return all(found)

"""What the datasets of a mix must agree on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.runner import Runner
from feedline.engine.plan.survey import Survey
from feedline.errors import ConfigError
from feedline.example.field import Classes


def with_shared_classes(datasets: Sequence[DatasetPlan], runner: Runner) -> list[DatasetPlan]:
    """Datasets whose class fields all have the ids and names of the whole mix, so that an id means one thing."""
    if len(datasets) == 1:
        return list(datasets)
    surveys = {dataset.name: Survey(dataset, runner) for dataset in datasets}
    shared = {}
    for field in {
        name for survey in surveys.values() for name, kind in survey.fields.items() if isinstance(kind, Classes)
    }:
        each = {
            name: found for name, survey in surveys.items() if isinstance(found := survey.fields.get(field), Classes)
        }
        first, count = min(found.first for found in each.values()), None
        if any(found.count is not None for found in each.values()):
            count = max(found.first + surveys[name].class_count(field) for name, found in each.items()) - first
        if not any(found.soft for found in each.values()):  # soft labels already have their columns
            shared[field] = {"first": first, "count": count, "names": _joined_names(each)}
    return [replace(dataset, shared_classes=shared) for dataset in datasets]


def _joined_names(fields: dict[str, Classes]) -> dict[int, str]:
    seen: dict[int, tuple[str, str]] = {}
    for dataset, found in fields.items():
        for id, name in found.names.items():
            other, other_name = seen.setdefault(id, (dataset, name))
            if other_name.casefold() != name.casefold():
                problem = f"calls the class {id} {name!r}, but {other!r} calls it {other_name!r}."
                raise ConfigError(f"{problem} Give both the same label map.", f"data.mix.{dataset}")
    return {id: name for id, (_, name) in sorted(seen.items())}

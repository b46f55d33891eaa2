"""`feedline check`."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

from pydantic import NonNegativeInt

from feedline.adapters.runs.rehearsal import check_options, rehearse
from feedline.app.diagnostics.audit import Audit, audit
from feedline.app.diagnostics.class_counts import rows_in_epoch
from feedline.app.hydra_app import command_options, run
from feedline.base.terminal import print_table, printable
from feedline.config.options import build_options
from feedline.config.settings import Settings, Shard, pipeline_keys
from feedline.data.finding.slices import parts_of
from feedline.engine.plan.build import build_plan
from feedline.engine.plan.order import Order
from feedline.engine.run import passes
from feedline.errors import RecordError


@dataclass(frozen=True)
class CheckOptions:
    explained: NonNegativeInt = 1000
    """How many bad records get their field and reason. The rest are listed by file and number, which is faster."""


def main(arguments: list[str]) -> int:
    rest = [argument for argument in arguments if argument != "--json"]
    return run("check", rest, functools.partial(check, as_json=rest != arguments))


def check(config: dict[str, Any], as_json: bool = False) -> int:
    options = command_options(CheckOptions, config, "check")
    settings = build_options(Settings, pipeline_keys(config))
    check_options(config)
    whole = settings.data.split in ("auto", "train", "validation") or parts_of(settings.data.split)
    data = replace(settings.data, split="all" if whole else settings.data.split, per_class=None, folds=None, fold=0)
    everything = replace(settings, mode="eval", on_bad_record="skip", data=data)
    try:
        plan = build_plan(everything, passes)
    except RecordError as fault:  # a plugin must learn from the data, and no record could be read
        result = Audit(faults=[fault])
    else:
        result = audit(plan, options.explained)
    epoch = {}
    if not result.faults:
        if settings.sampler or settings.data.folds or settings.data.per_class or settings.data.group_by:
            training = build_plan(replace(settings, mode="train", shard=Shard()), passes)
            Order(training).check_sampler()
            epoch = {field: rows_in_epoch(training, field) for field in result.classes if settings.sampler}
        with redirect_stdout(sys.stderr):  # what a model prints would spoil the JSON
            rehearse(config)
    if as_json:
        print(json.dumps(_as_json(result), indent=2))
    else:
        _print(result, epoch)
    return int(bool(result.faults))


def _unclipped_sizes(result: Audit) -> dict[str, int]:
    return {axis: n * (result.examples_per_row if axis == "instances" else 1) for axis, n in result.longest.items()}


def _class_rows(result: Audit, field: str) -> list[tuple[int, str, int]]:
    names, counts = result.class_names[field], result.classes[field]
    return [(id, names.get(id, ""), counts[id]) for id in sorted({*names, *counts})]


def _as_json(result: Audit) -> dict[str, Any]:
    return {
        "records": result.records,
        "rows": result.rows,
        "faults": [dataclasses.asdict(fault) | {"value": _finite(fault.value)} for fault in result.faults],
        "classes": {
            field: [{"id": id, "name": name, "count": count} for id, name, count in _class_rows(result, field)]
            for field in result.classes
        },
        "unclipped_sizes": _unclipped_sizes(result),
        "counts": dict(sorted(result.counts.items())),
        "in_two_splits": result.shared,
    }


def _finite(value: object) -> object:
    """JSON has no NaN or infinity."""
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _print(result: Audit, epoch: dict[str, Any]) -> None:
    for field in result.classes:
        rows = _class_rows(result, field)
        if sampled := epoch.get(field):
            print_table([field, "name", "count", "rows in an epoch"], [(*row, sampled[row[0]]) for row in rows])
        else:
            print_table([field, "name", "count"], rows)
        print()
    for axis, size in _unclipped_sizes(result).items():
        key = "max_instances" if axis == "instances" else f"sizes.{axis}"
        clipped = result.counts[f"clipped_{axis}"]
        print(printable(f"{axis}: {clipped} clipped. With fixed padding, padding.{key}={max(size, 1)} clips nothing."))
    for name, count in sorted(result.counts.items()):
        if not name.startswith(("kept_", "padded_", "clipped_")):
            print(printable(f"{name.replace('_', ' ')}: {count}"))
    print()
    for fault in result.faults:
        print(printable(fault))
    if result.records:
        print(f"{len(result.faults)} of {result.records} records are bad.")
    else:
        print("None of the records can be read.")

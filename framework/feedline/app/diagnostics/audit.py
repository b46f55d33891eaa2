"""One pass over all records, to find the bad ones and to count what the others hold."""

from __future__ import annotations

import functools
import logging
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from feedline.base.terminal import progress
from feedline.data.finding.splits import usual_split
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.run.passes import Pass
from feedline.engine.run.row.graph import RowGraph
from feedline.engine.run.row.program import RowProgram
from feedline.errors import RecordError
from feedline.example.example import Example
from feedline.example.field import Classes
from feedline.example.image import Image

log = logging.getLogger("feedline")
_ROWS_AT_ONCE = 16
_NAMED = 10  # of the images that are in two splits
_SHARED = "Training in place leaves out a file that is held out too. Copies of it must be removed by hand."


@dataclass
class Audit:
    records: int = 0
    rows: int = 0
    """The rows that could be made."""
    faults: list[RecordError] = field(default_factory=list)
    """One for each bad record."""
    counts: Counter[str] = field(default_factory=Counter)
    """The sums of what batches carry as `count_*`."""
    classes: dict[str, Counter[int]] = field(default_factory=dict)
    """How often each id occurs before padding, by field."""
    class_names: dict[str, dict[int, str]] = field(default_factory=dict)
    longest: dict[str, int] = field(default_factory=dict)
    """The greatest length of each padded axis before padding."""
    examples_per_row: int = 1
    """How many examples' instances a training row may hold."""
    shared: list[tuple[str, str]] = field(default_factory=list)
    """For each image that is in two splits: its place in each."""


def audit(plan: Plan, explained: int) -> Audit:
    """Make every row in the graph. The first `explained` bad records are then made again eagerly, to learn why."""
    result = Audit(sum(len(dataset.index) for dataset in plan.datasets))
    failed: dict[int, tuple[DatasetPlan, int]] = {}
    pictures: dict[int, dict[str, tuple[DatasetPlan, int]]] = {}  # by their hash and split
    with progress("Checking", plan.rows) as bar:
        for group in plan.groups:
            dataset = _decoding_whole(group.dataset)
            result.examples_per_row = math.prod(step.examples_per_row() for step in dataset.steps.values())
            for batch in Pass(RowGraph(dataset, functools.partial(_row, result))).each(group.rows, _ROWS_AT_ONCE):
                _add(result, batch)
                for row in batch["row"][~batch["made"] & (batch["row"] >= 0)].tolist():
                    failed.setdefault(dataset.first_record + int(dataset.rows.records[row]), (dataset, row))
                for row, picture in zip(
                    *(batch[key][batch["made"]].tolist() for key in ("row", "picture")), strict=True
                ):
                    record = int(dataset.rows.records[row])
                    for split in dataset.index.files[dataset.index.file_of(record)].splits if picture else ():
                        pictures.setdefault(picture, {}).setdefault(usual_split(split) or split, (dataset, record))
                bar.advance(_ROWS_AT_ONCE)
    for splits in pictures.values():
        first, *others = (_place(split, *found) for split, found in splits.items()) if len(splits) > 1 else [""]
        result.shared += [(first, other) for other in others]
    if result.shared:
        pairs = "".join(f"\n  {first} and {second}" for first, second in result.shared[:_NAMED])
        log.warning(f"Images that are in two splits: {len(result.shared)}. {_SHARED}{pairs}")
    with progress("Explaining", len(failed)) as bar:
        for _, (dataset, row) in sorted(failed.items()):
            if len(result.faults) < explained:
                result.faults.append(RowProgram(dataset).diagnose(row_key(row)))
            else:
                result.faults.append(dataset.index.fault(dataset.rows.records[row], "see `check.explained`."))
            bar.advance()
    return result


def _place(split: str, dataset: DatasetPlan, record: int) -> str:
    return "{}, record {} ({})".format(*dataset.index.locate(record), split)


def _decoding_whole(dataset: DatasetPlan) -> DatasetPlan:
    """Damage may lie outside the window that one draw reads, or behind a cache."""
    return replace(dataset, renderer=type(dataset.renderer)(dataset.settings.pixels.uncached(), windows=False))


def _row(result: Audit, program: RowProgram, key: RowKey) -> dict[str, Any]:
    stages: list[Example] = []
    example, row = program.outputs(key, watch=lambda stage, each, rng: stages.append(each))
    whole, classes = stages[-1], stages[-1].find(Classes)
    files = [image.value for image in stages[0].find(Image).values() if image.encoded]
    for name, found in classes.items():
        result.class_names.setdefault(name, {}).update(found.names)
    return {
        **row,  # so that its pixels are decoded
        "picture": tf.strings.to_hash_bucket_fast(tf.strings.reduce_join(files[0]), 2**63 - 1)
        if files
        else tf.zeros([], tf.int64),
        "counts": {name: tf.convert_to_tensor(count) for name, count in example.counts.items()},
        "lengths": {axis: tf.convert_to_tensor(whole.length(axis)) for axis in example.sizes if axis in whole.axes},
        # As text, since the lists differ in length.
        "classes": {name: tf.strings.reduce_join(tf.as_string(_ids(whole, name)), separator=" ") for name in classes},
    }


def _ids(example: Example, name: str) -> tf.Tensor:
    found = example.field(name, Classes)
    return tf.where(found.value > 0)[:, -1] + found.first if found.several else found.value


def _add(result: Audit, batch: dict[str, Any]) -> None:
    result.rows += int(batch["made"].sum())
    for name, counts in batch["counts"].items():
        result.counts[name] += int(counts.sum())
    for axis, lengths in batch["lengths"].items():
        result.longest[axis] = max(result.longest.get(axis, 0), int(lengths.max()))
    for name, texts in batch["classes"].items():
        result.classes.setdefault(name, Counter()).update(map(int, b" ".join(texts).split()))
